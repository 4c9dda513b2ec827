/* The kinds of finding, and what an adapter says about them for its runtime. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum finding_kind {
    FINDING_LONG_SLICE,
    FINDING_BLOCKING_IN_FIBER,
    FINDING_CPU_THROTTLED,
    FINDING_CPU_CONTENTION,
    FINDING_QUEUE_DELAY,
    FINDING_TINY_SLICES,
    FINDING_IMBALANCE,
    FINDING_PARK_CHURN,
    FINDING_GC_PAUSES,
    FINDING_FIBER_GROWTH,
    FINDING_KINDS,
};

struct advice {
    const char *texts[FINDING_KINDS]; /* what to change, in the runtime's own terms */
    int64_t long_slice_ns;            /* its default threshold; 0 for the usual one */
    /* It preempts fibers, except while a snapshot has a phase other than PHASE_CPU. */
    bool preempts;
    bool has_spare_workers; /* it keeps more threads than it lets run, so some are always idle */
    bool has_no_collector;
    /* Optional. Is this a group of the runtime's own fibers, which no user can change? */
    bool (*owns_group)(const char *name);
};
