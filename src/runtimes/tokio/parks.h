/* How often each worker of the multi-thread scheduler has parked, which Tokio counts from 1.45. */
#pragma once

#include "runtimes/runtime.h"

/* It starts zeroed. */
struct tokio_parks {
    VEC(struct tokio_thread) threads;
    VEC(struct tokio_worker) workers;
    size_t count_word; /* in a Core, plus 1; 0 until it has been verified */
    int64_t next_search_ns;
    bool has_baseline;
};

void tokio_parks_read(struct tokio_parks *parks, const struct runtime *runtime,
                      struct scheduler_counters *counters);
void tokio_parks_close(struct tokio_parks *parks);
