#include <string.h>

#include "base/clock.h"
#include "runtimes/adapter.h"

static bool dart_owns_group(const char *name)
{
    return strcmp(name, "vm-isolate") == 0 || strcmp(name, "vm-service") == 0 ||
           strcmp(name, "kernel-service") == 0;
}

const struct advice dart_advice = {
    /* A slice lasts while the isolate has messages, so it can be many turns of its event loop. */
    .long_slice_ns = 100 * NS_PER_MS,
    .has_spare_workers = true,
    .owns_group = dart_owns_group,
    .texts[FINDING_LONG_SLICE] =
        "The isolate never ran out of work, so its timers and I/O had to wait. If it serves "
        "requests or draws frames, move the computation to Isolate.run, or add isolates.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "The isolate slept, and its event loop with it. Use the asynchronous forms in place of "
        "sleep and the ...Sync methods, and make slow FFI calls in Isolate.run; "
        "`fiberprof profile --off-cpu` shows where.",
    .texts[FINDING_CPU_THROTTLED] =
        "Platform.numberOfProcessors ignores the CPU limit. Run no more busy isolates than the "
        "limit has cores, or raise it.",
    .texts[FINDING_CPU_CONTENTION] =
        "Run no more busy isolates than there are free cores, or give the program cores of its "
        "own with a cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "More isolates have messages than the VM lets run at once. Share the work among a fixed "
        "pool of isolates, about one for each core.",
    .texts[FINDING_TINY_SLICES] =
        "Each message to an idle isolate wakes a thread. Send batches, or do small jobs in the "
        "isolate that has them.",
    .texts[FINDING_FIBER_GROWTH] =
        "Isolates start faster than they end. An open ReceivePort keeps its isolate alive: close "
        "it, or use Isolate.run; `fiberprof dump` lists them.",
};
