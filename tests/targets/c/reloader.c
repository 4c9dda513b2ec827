/*
 * reloader stay|move LIBRARY...: loads each library, runs one slice in it, and unloads it. With
 * `move`, no later one can have its place. With -DNAME=... this file is such a library, and with
 * -DSYMBOL an operand of its probes names a symbol.
 */
#ifdef NAME
#include <fiberprof/probes.h>
#include <sys/sdt.h>

__attribute__((visibility("hidden"))) unsigned long fiber = 1;

void run_slice(void)
{
#ifdef SYMBOL
    STAP_PROBE1(fiberprof, ready, fiber);
#endif
    FIBERPROF_RUN(fiber, NAME);
    FIBERPROF_STOP(fiber, FIBERPROF_STOP_EXIT);
}
#else
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE 4096

int main(int argc, char **argv)
{
    char line[8];

    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        char *code = library ? dlsym(library, "run_slice") : NULL;

        if (!code)
            errx(1, "%s", dlerror());
        ((void (*)(void))code)();
        printf("%p\n", code);
        if (fflush(stdout) || !fgets(line, sizeof line, stdin))
            return 1;
        dlclose(library);
        if (strcmp(argv[1], "move") == 0 &&
            mmap(code - (uintptr_t)code % PAGE, PAGE, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
            err(1, "mmap");
    }
    return 0;
}
#endif
