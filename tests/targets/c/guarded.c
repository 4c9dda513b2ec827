/* A runtime whose probes fire only while their semaphores say that someone listens. */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT: the name is <sys/sdt.h>'s */
#include <sys/sdt.h>

__attribute__((section(".probes"))) volatile unsigned short fiberprof_run_semaphore,
    fiberprof_stop_semaphore;

long listeners(long unused);
long guarded_slices(long count);

long listeners(long unused)
{
    (void)unused;
    return fiberprof_run_semaphore + fiberprof_stop_semaphore;
}

long guarded_slices(long count)
{
    static char name[] = "guarded";
    const char *volatile pointer = name;

    for (long i = 0; i < count; i++) {
        const char *copy = pointer;

        if (fiberprof_run_semaphore)
            STAP_PROBE2(fiberprof, run, 500L, copy);
        if (fiberprof_stop_semaphore)
            STAP_PROBE2(fiberprof, stop, 500L, 0);
    }
    return count;
}
