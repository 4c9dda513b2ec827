#include "runtimes/adapter.h"

const struct advice cats_advice = {
    .texts[FINDING_LONG_SLICE] =
        "cats-effect cannot interrupt a single step. Split the computation with IO.cede, or move "
        "it to a pool of its own with evalOn; `fiberprof profile` shows where the time goes.",
    .texts[FINDING_BLOCKING_IN_FIBER] =
        "Wrap the call in IO.blocking or IO.interruptible, not IO or IO.delay, so that the worker "
        "hands its queue to another thread; `fiberprof profile --off-cpu` shows where it is.",
    .texts[FINDING_CPU_THROTTLED] =
        "Set IOApp's computeWorkerThreadCount no higher than the CPU limit, leaving room for the "
        "collector and the compiler, or raise the limit.",
    .texts[FINDING_CPU_CONTENTION] =
        "Lower computeWorkerThreadCount to the cores that are really free, keep computation out of "
        "IO.blocking, or give the JVM cores of its own with a cpuset or more cpu.weight.",
    .texts[FINDING_QUEUE_DELAY] =
        "More fibers are runnable than the workers can serve. Bound them with parTraverseN or a "
        "Semaphore, and put IO.cede around long computations.",
    .texts[FINDING_TINY_SLICES] =
        "Do more for each switch: work on chunks, drop needless calls of IO.cede, or use traverse "
        "where parTraverse starts a fiber for each small item.",
    .texts[FINDING_IMBALANCE] =
        "Workers steal only what is queued. Split the work among more fibers, and break up long "
        "steps with IO.cede.",
    .texts[FINDING_PARK_CHURN] =
        "Wake fibers less often, with batches, or lower computeWorkerThreadCount. Gather short "
        "calls of IO.blocking into one, since each moves the worker to another thread.",
    .texts[FINDING_GC_PAUSES] =
        "Allocate less, give the heap more room, or use a concurrent collector (-XX:+UseZGC).",
    .texts[FINDING_FIBER_GROWTH] =
        "Fibers start faster than they end. Start them under a Supervisor or with background, and "
        "put a timeout on what they wait for; `fiberprof dump --agent` shows which they are.",
};
