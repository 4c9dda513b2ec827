/* One fiber that spins in turn in a function of this file and in generated code, which it names in
 * its perf map. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fiberprof/probes.h>

#define SPINS 1000000

/* dec %rdi; jnz back to it; ret */
static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};

__attribute__((noipa)) static void spin_compiled(void)
{
    for (volatile int i = 0; i < SPINS; i++)
        ;
}

int main(void)
{
    void *code = mmap(NULL, sizeof count_down, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[32];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");
    if (!map)
        return 1;
    fprintf(map, "%lx %zx spin_generated\n", (unsigned long)code, sizeof count_down);
    fclose(map);
    memcpy(code, count_down, sizeof count_down);
    for (;;) {
        FIBERPROF_RUN(1, "spinner");
        spin_compiled();
        ((void (*)(long))code)(SPINS);
        FIBERPROF_STOP(1, 0);
        usleep(2000);
    }
}
