/* A fiber that spins below a large frame, most of whose pages have never been touched. */
#include <fiberprof/probes.h>
#include <stdio.h>

__attribute__((noipa)) static int below(const volatile char *buffer)
{
    FIBERPROF_RUN(1, "spinner");
    puts("ready");
    fflush(stdout);
    while (*buffer)
        ;
    FIBERPROF_STOP(1, 0);
    return 0;
}

__attribute__((noipa)) static int hollow(void)
{
    char buffer[100000];

    buffer[0] = 1;
    return below(buffer) + 1;
}

int main(void)
{
    return hollow() == 0;
}
