/* What a runtime's pool of workers has counted for itself since it was last asked. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct worker_counters {
    uint64_t thread_pointer;
    int64_t parks, handoffs;
    int64_t queue_len; /* now; negative if unknown */
};

/* Release it with free(counters.workers.items). Zeroed, it tells nothing. */
struct scheduler_counters {
    bool has_steals;
    bool has_worker_counts; /* parks and handoffs */
    bool is_missed;         /* the read failed, so the next will count this period too */
    int64_t steals;
    VEC(struct worker_counters) workers;
};
