/* A fiber that spins under a frame of each library that it is given. With -DLIBRARY, such a one. */
#include <dlfcn.h>
#include <fiberprof/probes.h>
#include <stdio.h>

#ifdef LIBRARY
void descend(char **libraries)
{
    if (*libraries)
        ((void (*)(char **))dlsym(dlopen(*libraries, RTLD_NOW), "descend"))(libraries + 1);
    puts("running");
    fflush(stdout);
    for (;;)
        continue;
}
#else
int main(int argc, char **argv)
{
    FIBERPROF_RUN(1, "hog");
    ((void (*)(char **))dlsym(dlopen(argv[1], RTLD_NOW), "descend"))(argv + 2);
    FIBERPROF_STOP(1, FIBERPROF_STOP_EXIT);
    return argc;
}
#endif
