/* What one interval adds to a daemon's counters: every group and worker, with histograms. */
#pragma once

#include "model/report/aggregator.h"

/* Each bucket ends at four times the one before, from 1,024 ns to 17 s. The last has no end. */
#define SPREAD_BUCKETS 14
#define SPREAD_END_NS(bucket) (INT64_C(1024) << 2 * (bucket))

struct spread {
    double weights[SPREAD_BUCKETS];
    double sum_ns; /* estimated from the middles of BPF's finer buckets */
};

struct gain {
    uint64_t id;
    char *name;                       /* NULL if it has none */
    int64_t fibers_seen, fibers_live; /* of a group: since attaching, and now */
    int64_t values[METRIC_COUNT];
    struct spread spreads[HISTOGRAM_KINDS];
};

struct gains {
    VEC(struct gain) rows[ROW_KINDS]; /* groups and workers only */
    metric_set known[ROW_KINDS];
    int64_t probed_ns, cost_ns;
};

/* Of the interval so far. `gains` comes zeroed. */
void gains_take(struct gains *gains, const struct aggregator *aggregator);
void gains_release(struct gains *gains);
