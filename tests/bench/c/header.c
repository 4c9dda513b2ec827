/* Prints the nanoseconds per turn of a scheduler's loop, with the three probes of a switch. */
#include <fiberprof/probes.h>
#include <stdio.h>

#include "base/clock.h"

#define SWITCHES 4000000
#define FIBERS 64

struct fiber {
    uint64_t id;
    const char *name;
};

/* Like a context switch, a call that the compiler cannot see through. It has no work that the
 * probes could overlap with. */
__attribute__((noinline)) static void switch_to(const struct fiber *fiber)
{
    __asm__ __volatile__("" : : "r"(fiber) : "memory");
}

int main(void)
{
    static struct fiber fibers[FIBERS];

    for (int i = 0; i < FIBERS; i++)
        fibers[i] = (struct fiber){i + 1, "fiber"};

    int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (unsigned turn = 0; turn < SWITCHES; turn++) {
        const struct fiber *fiber = &fibers[turn % FIBERS];

        FIBERPROF_READY(fiber->id);
        FIBERPROF_RUN(fiber->id, fiber->name);
        switch_to(fiber);
        FIBERPROF_STOP(fiber->id, FIBERPROF_STOP_PARKED);
    }
    printf("%f\n", (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / SWITCHES);
    return 0;
}
