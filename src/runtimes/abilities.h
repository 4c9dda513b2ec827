/* What a runtime shows beyond the start and end of slices, and how it must be read. An adapter sets
 * these in `runtime->abilities`. What a runtime does not show is null in reports. */
#pragma once

enum ability {
    /* Through probes. */
    SHOWS_READY = 1 << 0, /* the end of a park, so queued and parked time can be told apart */
    SHOWS_STEALS = 1 << 1,
    SHOWS_PARKS = 1 << 2,
    SHOWS_IO_POLLS = 1 << 3,
    SHOWS_EXTERNAL_POLLS = 1 << 4,
    SHOWS_HANDOFFS = 1 << 5,
    SHOWS_SPAWNS = 1 << 6,      /* set only by a runtime without SHOWS_FIBER_LIST */
    SHOWS_ALLOCATIONS = 1 << 7, /* set only if the options asked for them */
    /* Through rare probes in its garbage collector. */
    SHOWS_GC_CYCLES = 1 << 8,
    SHOWS_GC_PAUSES = 1 << 9,
    SHOWS_GC_MARK = 1 << 10,
    SHOWS_GC_SWEEP = 1 << 11,
    SHOWS_GC = SHOWS_GC_CYCLES | SHOWS_GC_PAUSES | SHOWS_GC_MARK | SHOWS_GC_SWEEP,
    /* In its memory. */
    SHOWS_CURRENT_FIBER = 1 << 12,
    SHOWS_FIBER_LIST = 1 << 13,    /* to BPF, for fiber scans */
    SHOWS_WORKER_COUNTS = 1 << 14, /* each worker's slices and steals */
    /* Only whether a worker is busy, not with which fiber. The adapter makes up a fiber id for each
     * worker, which is never shown, and the worker's time between fibers counts as fiber time. */
    SHOWS_WORKERS_ONLY = 1 << 15,
    SHOWS_LABELS = 1 << 16,      /* so it can be grouped by runtime_options.label_key */
    SHOWS_QUEUES = 1 << 17,      /* its run queues, to samples */
    SHOWS_TIMED_WAITS = 1 << 18, /* it times some waits itself, and a probe on a run tells them */

    REUSES_IDS = 1 << 19,        /* a finished fiber's id may go to a new one, as an address does */
    SHARES_FIBER_LIST = 1 << 20, /* BPF copies the list to one buffer, so targets must take turns */
    HAS_AGENT = 1 << 21,         /* it is read through the JVM agent: see jvm/agent/agent.h */
    YIELDS_OUTSIDE_QUEUES = 1 << 22, /* for a while; fiber scans count only that time as queued */
};
