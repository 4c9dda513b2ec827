#include <string.h>

#include "runtimes/adapter.h"
#include "runtimes/tokio/names.h"

/* Work in the blocking pool is where it should be, however long it takes. */
static bool tokio_owns_group(const char *name)
{
    return strncmp(name, TOKIO_BLOCKING_PREFIX, strlen(TOKIO_BLOCKING_PREFIX)) == 0;
}

const struct advice tokio_advice = {
    /* The threads of the blocking pool, and those in block_on. */
    .has_spare_workers = true,
    .has_no_collector = true,
    .owns_group = tokio_owns_group,
    .texts[FINDING_LONG_SLICE] =
        "Tokio cannot preempt a task, so the others on its worker had to wait. Move the "
        "computation to spawn_blocking, or call yield_now().await between its parts.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "The task put its worker to sleep. Use tokio::time::sleep, tokio::fs and tokio::sync, or "
        "move the call to spawn_blocking; `fiberprof profile --off-cpu` shows where.",
    .texts[FINDING_CPU_THROTTLED] =
        "Set worker_threads or TOKIO_WORKER_THREADS to no more than the CPU limit has cores, "
        "bound the work in spawn_blocking, or raise the limit.",
    .texts[FINDING_CPU_CONTENTION] =
        "Set worker_threads to the number of free cores and bound the work in spawn_blocking, or "
        "give the program cores of its own with a cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "Tasks were ready, but their workers were busy. Break long polls with yield_now, move "
        "computation to spawn_blocking, limit concurrency with a Semaphore, or add worker_threads.",
    .texts[FINDING_TINY_SLICES] =
        "Each poll does too little to pay for its scheduling. Pass batches, as with recv_many, "
        "buffer I/O, and call yield_now less often.",
    .texts[FINDING_FIBER_GROWTH] =
        "Tasks start faster than they end, and dropping a JoinHandle does not end one. Bound them "
        "with a JoinSet, a Semaphore or a timeout; `fiberprof dump` lists them.",
};
