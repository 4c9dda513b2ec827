/* How well a poll period of time was measured, and what that makes of a report's quality. */
#pragma once

#include "model/report/snapshot.h"

enum row_kind {
    ROW_TOTALS,
    ROW_GROUP,
    ROW_FIBER,
    ROW_WORKER,
    ROW_KINDS,
};

/* A poll period that was measured in one way throughout. */
struct poll_period {
    int64_t duration_ns;
    enum effective_mode mode; /* never mixed */
    int64_t probed_ns;
    int64_t slowed_ns; /* in which the target was compiling again what it discarded for us */
    int64_t sample_hz; /* 0 if nothing was sampled */
    int64_t samples, probe_hits, lost, unlisted_fibers, unlisted_workers, ungrouped_fibers;
    int64_t slices;   /* of the groups that have a count */
    int64_t cost_ns;  /* to the target */
    int64_t basis_ns; /* the CPU time that the cost is a share of */
    metric_set known[ROW_KINDS];
    metric_set estimated, rough;
    metric_set late; /* these also include the `late_ns` before it, which did not know them */
    int64_t late_ns;
    struct gc_figures gc;
};

/* The sum of a period's poll periods. */
struct coverage {
    struct poll_period sum;
    int64_t mode_ns[EFFECTIVE_MIXED];
    int64_t known_ns[ROW_KINDS][METRIC_COUNT];
    int64_t gc_known_ns;
    int64_t rough_slices;
};

void coverage_add(struct coverage *coverage, const struct poll_period *poll_period);
bool coverage_is_exact(const struct coverage *coverage);

/* The metrics that were measured for so much of the period that a figure can be given. */
metric_set coverage_known(const struct coverage *coverage, enum row_kind kind);

struct quality coverage_quality(const struct coverage *coverage, enum mode mode);
struct gc_figures coverage_gc(const struct coverage *coverage);
