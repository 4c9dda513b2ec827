/* `host LIBRARY`: a thread that is older than the library prints its thread pointer. After a line
 * of input it uses the library's variable for the first time, and prints the address of that. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static pthread_barrier_t is_loaded;
static long *(*store)(long);

static void tell_and_wait(const void *address)
{
    printf("%p\n", address);
    fflush(stdout);
    getchar();
}

static void *use(void *argument)
{
    pthread_barrier_wait(&is_loaded);
    tell_and_wait(__builtin_thread_pointer());
    tell_and_wait(store(1));
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    pthread_barrier_init(&is_loaded, NULL, 2);
    pthread_create(&thread, NULL, use, NULL);

    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    if (!library)
        return puts(dlerror());
    store = dlsym(library, "store");
    pthread_barrier_wait(&is_loaded);
    return pthread_join(thread, NULL);
}
