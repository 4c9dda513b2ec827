#include "runtimes/adapter.h"

const struct advice jvm_advice = {
    .texts[FINDING_LONG_SLICE] =
        "The JVM never preempts a virtual thread. Run long computations on a pool of platform "
        "threads, or call Thread.yield between pieces of them.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "The virtual thread was pinned to its carrier. Before JDK 24, use a ReentrantLock in place "
        "of synchronized around what blocks. Move native calls and class initialisers that block "
        "to a platform thread; `fiberprof profile --off-cpu` shows where.",
    .texts[FINDING_CPU_THROTTLED] =
        "Set -Djdk.virtualThreadScheduler.parallelism no higher than the CPU limit, leaving room "
        "for the collector and the compiler, or raise the limit.",
    .texts[FINDING_CPU_CONTENTION] =
        "Lower -Djdk.virtualThreadScheduler.parallelism to the cores that are really free, or give "
        "the JVM cores of its own with a cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "More virtual threads are runnable than the carriers can serve. Bound CPU-heavy work with "
        "a Semaphore, or raise -Djdk.virtualThreadScheduler.parallelism if cores are free.",
    .texts[FINDING_TINY_SLICES] =
        "Do more for each switch: hand over batches, drop calls of Thread.yield, or call the "
        "method instead of starting a virtual thread for each item.",
    .texts[FINDING_IMBALANCE] =
        "A custom scheduler, such as an event loop, does not steal. Spread virtual threads over "
        "its carriers, or leave them to the default scheduler.",
    .texts[FINDING_PARK_CHURN] =
        "Wake virtual threads less often, with batches, or use fewer carriers. A custom scheduler "
        "can poll for a moment before it parks; the default one's spinning cannot be tuned.",
    .texts[FINDING_GC_PAUSES] =
        "Allocate less, give the heap more room, or use a concurrent collector (-XX:+UseZGC).",
    .texts[FINDING_FIBER_GROWTH] =
        "Virtual threads start faster than they end. Bound them with a Semaphore and put timeouts "
        "on what they wait for; `fiberprof dump` shows which they are.",
};
