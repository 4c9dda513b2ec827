#include <string.h>

#include "base/memory.h"
#include "runtimes/adapter.h"

static bool crystal_owns_group(const char *name)
{
    static const char *const names[] = {
        "Worker Loop", "Signal Loop", "Fiber Clean Loop",     "Stack pool collector",
        "worker-loop", "signal-loop", "stack-pool-collector",
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

const struct advice crystal_advice = {
    .owns_group = crystal_owns_group,
    .texts[FINDING_LONG_SLICE] =
        "Crystal never preempts a fiber, so all others on its thread wait. Work in pieces and call "
        "Fiber.yield between them, or move the work to an execution context of its own, or before "
        "1.21 to another process.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "The fiber slept outside the event loop: in a C library, a DNS look-up, or on a regular "
        "file. Use sockets and pipes with blocking: false; `fiberprof profile --off-cpu` shows "
        "where.",
    .texts[FINDING_CPU_THROTTLED] =
        "Keep the threads of the execution contexts, or CRYSTAL_WORKERS, and GC_MARKERS no higher "
        "than the CPU limit, or raise the limit.",
    .texts[FINDING_CPU_CONTENTION] =
        "Give the program cores of its own with a cpuset or more cpu.weight. If it has several "
        "threads, lower its contexts' sizes or CRYSTAL_WORKERS to the cores that are really free.",
    .texts[FINDING_QUEUE_DELAY] =
        "More fibers are runnable than their thread can serve. Bound the work with a Channel and a "
        "few fibers, or spread it: Fiber::ExecutionContext.default.resize(n) from 1.21 on, or else "
        "more processes or -Dpreview_mt.",
    .texts[FINDING_TINY_SLICES] =
        "Do more for each switch: send batches, give the Channel a capacity, or call Fiber.yield "
        "less often.",
    .texts[FINDING_IMBALANCE] =
        "A fiber stays in its execution context, and with -Dpreview_mt on its first thread. Spawn "
        "the work in one Parallel context, or have a fiber on each thread take it from a Channel.",
    .texts[FINDING_GC_PAUSES] =
        "Every collection stops the world. Allocate less, with structs and by writing to an IO "
        "instead of building strings, or set GC_INITIAL_HEAP_SIZE; `fiberprof trace -e alloc` "
        "shows who allocates.",
    .texts[FINDING_FIBER_GROWTH] =
        "Fibers start faster than they end. Look for a Channel that nobody sends on or closes, or "
        "a socket with no read_timeout; `fiberprof dump` shows where they wait.",
};
