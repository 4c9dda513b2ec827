/* What one interval adds to a daemon's counters: every group and worker, with histograms.
 * The values are the best estimates, however loose, since their errors cancel in a sum. */
#pragma once

#include "model/aggregate/aggregator.h"

/* Each bucket ends at four times the one before, from 1,024 ns to 17 s. The last has no end. */
#define COARSE_BUCKETS 14
#define COARSE_END_NS(bucket) (INT64_C(1024) << 2 * (bucket))

struct coarse_histogram {
    double weights[COARSE_BUCKETS];
    double sum_ns; /* estimated from the middles of BPF's finer buckets */
};

struct delta {
    uint64_t id;
    char *name;                       /* NULL if it has none */
    int64_t fibers_seen, fibers_live; /* of a group: since attaching, and now */
    int64_t values[METRIC_COUNT];
    struct coarse_histogram histograms[HISTOGRAM_KINDS];
};

struct deltas {
    VEC(struct delta) rows[ROW_KINDS]; /* groups and workers only */
    metric_set known[ROW_KINDS];
    int64_t probed_ns, cost_ns;
};

/* Of the interval so far. `deltas` comes zeroed. */
void deltas_take(struct deltas *deltas, const struct aggregator *aggregator);
void deltas_release(struct deltas *deltas);
