/* What a runtime's pool of workers has counted for itself since it was last asked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/abi/histogram.h"

struct worker_counters {
    uint64_t thread_pointer;
    int64_t parks, handoffs;
};

/* Release it with free(counters.workers.items). Zeroed, it tells nothing. */
struct scheduler_counters {
    bool has_steals, has_parks, has_handoffs;
    bool is_missed; /* the read failed, so the next will count this period too */
    int64_t steals;
    /* Of all fibers. The runtime counts one in `slice_step` at random, and none if that is 0. */
    int64_t slices, slice_step;
    /* The waits for a worker that it has timed, at random, by the buckets of a BPF histogram. */
    bool has_waits;
    int wait_step; /* it times one in so many */
    double waits[HISTOGRAM_BUCKETS];
    VEC(struct worker_counters) workers;
};
