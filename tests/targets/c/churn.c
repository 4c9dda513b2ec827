/* Among thousands of mappings, code comes and goes: as anonymous memory, or as the library that is
 * named, which a further argument keeps moving. For each line that it reads, it makes that many
 * changes. */
#include <dlfcn.h>
#include <fiberprof/probes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096

static void *map(int protection)
{
    return mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *toggle(void *code, const char *library)
{
    if (!code)
        return library ? dlopen(library, RTLD_NOW) : map(PROT_READ | PROT_EXEC);
    if (library)
        dlclose(code);
    else
        munmap(code, PAGE);
    return NULL;
}

int main(int argc, char **argv)
{
    void *code = NULL;
    char line[32];

    for (int i = 0; i < 4000; i++)
        map(i % 2 ? PROT_READ : PROT_NONE);
    while (printf("%d\n", getpid()) && !fflush(stdout) && fgets(line, sizeof line, stdin)) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            FIBERPROF_RUN(1, "compiler");
            code = toggle(code, argc > 1 ? argv[1] : NULL);
            if (argc > 2 && !code &&
                mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
                return 1;
            FIBERPROF_STOP(1, FIBERPROF_STOP_TIMER);
            usleep(1000);
        }
    }
    return 0;
}
