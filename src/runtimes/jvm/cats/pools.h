/* The counters of cats-effect's pools: those that its own MBeans show. */
#pragma once

#include "runtimes/jvm/cats/layout.h"
#include "runtimes/scheduler_counters.h"

/* A worker slot of a pool. It owns a queue and counters, and passes from thread to thread. */
struct cats_slot {
    uint64_t pool_id;
    uint32_t index;
    uint64_t thread_pointer; /* 0 while it is being handed over */
    int64_t parks, handoffs;
};

/* Release it with free(counts.slots.items). */
struct cats_counts {
    size_t pools;
    int64_t steals;
    VEC(struct cats_slot) slots;
};

/* False, with `counts` empty, if the collector kept moving objects, or they failed a check. */
bool cats_counts_read(const struct hotspot *vm, const struct cats_layout *layout,
                      const struct cats_config *config, struct cats_counts *counts);

/* Fills `counters` with now - before, and prepares `now` to be the next call's `before`. */
void cats_counts_compare(const struct cats_counts *before, struct cats_counts *now,
                         struct scheduler_counters *counters);
