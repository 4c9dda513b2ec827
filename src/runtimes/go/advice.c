#include <string.h>

#include "base/clock.h"
#include "runtimes/adapter.h"

static bool go_owns_group(const char *name)
{
    static const char *const prefixes[] = {"runtime.gc", "runtime.bg", "runtime.forcegc"};

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

const struct advice go_advice = {
    /* runtime.retake asks for the P back after 10 ms, and sysmon may sleep for another 10. */
    .long_slice_ns = 50 * NS_PER_MS,
    .preempts = true,
    .has_spare_workers = true,
    .owns_group = go_owns_group,
    .texts[FINDING_LONG_SLICE] =
        "Go could not preempt this goroutine. Look for GODEBUG=asyncpreemptoff=1, a loop in "
        "assembly or a huge copy or clear; work in pieces and call runtime.Gosched between them.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "The goroutine slept while it held its P. Use syscall.Syscall in place of RawSyscall, and "
        "read files rather than fault on a mapping; `fiberprof profile --off-cpu` shows where.",
    .texts[FINDING_CPU_THROTTLED] =
        "Set GOMAXPROCS no higher than the CPU limit (Go 1.25 and later do so by default, but "
        "never below 2), or raise the limit.",
    .texts[FINDING_CPU_CONTENTION] =
        "Lower GOMAXPROCS to the cores that are really free, or give the program cores of its own "
        "with a cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "More goroutines are runnable than the Ps can serve. Bound CPU-heavy work with a pool or "
        "errgroup.SetLimit, or raise GOMAXPROCS if cores are free.",
    .texts[FINDING_TINY_SLICES] =
        "Do more for each switch: send batches over channels, buffer them, or call the function "
        "instead of starting a goroutine for each item.",
    .texts[FINDING_PARK_CHURN] =
        "Go's spinning cannot be tuned. Wake goroutines less often, with batches or buffered "
        "channels, or lower GOMAXPROCS so that fewer Ps run out of work.",
    .texts[FINDING_GC_PAUSES] =
        "Collect less often: raise GOGC or GOMEMLIMIT, allocate less, and drop calls of "
        "runtime.GC. One long pause means that a goroutine was slow to stop.",
    .texts[FINDING_FIBER_GROWTH] =
        "Goroutines start faster than they end. Look for a channel operation that nothing will "
        "complete, or a context that is never cancelled; `fiberprof dump` shows where they wait.",
};
