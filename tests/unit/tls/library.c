/* One thread-local variable, which is not the first of its block. Built in each way of reaching it.
 */
#ifndef PADDING
#define PADDING 24
#endif
#ifndef VISIBILITY
#define VISIBILITY "hidden"
#endif

__thread char padding[PADDING] __attribute__((visibility("hidden"))) = {1};
__thread long variable __attribute__((visibility(VISIBILITY)));

long *store(long value);

/* Gives the file a .data.rel.ro, as every file from rustc has. */
long *(*const functions[])(long) = {store};

long *store(long value)
{
    variable = value;
    return &variable;
}
