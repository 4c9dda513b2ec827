/* The counters of cats-effect's pools: those that its own MBeans show. */
#pragma once

#include "runtimes/jvm/cats/layout.h"
#include "runtimes/scheduler_counters.h"

/* A worker's place in a pool. It has the counters, and goes from thread to thread. */
struct cats_slot {
    uint64_t pool_id;
    uint32_t index;
    uint64_t thread_pointer; /* 0 while it is being handed over */
    int64_t parks, handoffs, queue_len;
};

/* Release it with free(counts.places.items). */
struct cats_counts {
    size_t pools;
    int64_t steals;
    VEC(struct cats_slot) slots;
};

/* False, and empty, if the collector was in the way or the objects are not what they should be. */
bool cats_counts_read(const struct hotspot *vm, const struct cats_layout *layout,
                      const struct cats_config *config, struct cats_counts *counts);

/* Fills `news` with the gains, and makes `now` fit to be the next call's `before`. */
void cats_counts_compare(const struct cats_counts *before, struct cats_counts *now,
                         struct scheduler_counters *counters);
