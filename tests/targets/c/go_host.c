/*
 * A C program with Go in it: linked, or else in the library that its argument names. It prints
 * "ready", reads a line, calls Go between spells of its own work, and prints what it counted.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define CALLS 200
#define OWN_WORK_NS 1000000

#ifdef LINKED
int64_t Filter(void);
#else
static int64_t (*Filter)(void);
#endif

static int64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
    long long calls = 0, slices = 0;

#ifdef LINKED
    (void)argc, (void)argv;
#else
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;

    if (!library || !(Filter = (int64_t(*)(void))dlsym(library, "Filter")))
        return 1;
#endif
    puts("ready");
    fflush(stdout);
    getchar();
    for (; calls < CALLS || !slices; calls++) {
        slices = Filter();
        for (int64_t end_ns = cpu_ns() + OWN_WORK_NS; cpu_ns() < end_ns;)
            ;
    }
    printf("{\"calls\":%lld, \"slices\":%lld, \"own_ns\":%lld}\n", calls, slices,
           calls * OWN_WORK_NS);
    fflush(stdout);
    while (getchar() != EOF)
        ;
    return 0;
}
