/* What findings mean for a runtime that we know only by its probes. */
#include "runtimes/adapter.h"

const struct advice usdt_advice = {
    .texts[FINDING_LONG_SLICE] =
        "Yield inside the long computation, split it into several fibers, or move it to a thread "
        "of its own; `fiberprof profile` shows where the time goes.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "Use the runtime's own timers, I/O and locks, which park only the fiber, or make the call "
        "on a thread for blocking work; `fiberprof profile --off-cpu` shows where it is.",
    .texts[FINDING_CPU_THROTTLED] =
        "Run no more workers than the quota has cores, or raise the quota (cpu.max, or the "
        "container's CPU limit).",
    .texts[FINDING_CPU_CONTENTION] =
        "Run no more workers than there are free cores, or give them cores of their own with a "
        "cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "Add workers if cores are free. Otherwise limit how many fibers are runnable at once, or "
        "shorten the slices of the groups that run most.",
    .texts[FINDING_TINY_SLICES] =
        "Do more work between switches: yield less often, pass batches, or run small tasks inline "
        "instead of spawning them.",
    .texts[FINDING_IMBALANCE] =
        "Let idle workers steal, wake one when a queue grows, or spread new fibers over all "
        "workers' queues.",
    .texts[FINDING_PARK_CHURN] =
        "Have a worker look for work for that long before it parks, or hand work over in batches.",
    .texts[FINDING_GC_PAUSES] =
        "Allocate less, or let the heap grow so that collections are rarer. To shorten each "
        "pause, keep less live data or mark concurrently.",
    .texts[FINDING_FIBER_GROWTH] =
        "Fibers are spawned faster than they exit. Look for a wait that nothing will end, and "
        "bound how many can be in flight.",
};
