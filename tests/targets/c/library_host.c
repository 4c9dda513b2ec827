/* Loads the library that $LIBRARY names, and calls its run_library. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    void *library = dlopen(getenv("LIBRARY"), RTLD_LAZY);
    void (*run)(void) = library ? dlsym(library, "run_library") : NULL;

    if (!run) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    run();
    return 0;
}
