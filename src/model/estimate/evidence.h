/*
 * What samples and windows have seen in a report's period. It is only summed here, as numerators
 * and denominators. estimate.h divides, when the report is made.
 */
#pragma once

#include "bpf/abi/worker.h"
#include "model/estimate/ratio.h"
#include "model/estimate/reading.h"
#include "model/estimate/sources.h"

/* The ways in which what windows saw is expanded to the whole period: y * (X / x). */
enum expansion {
    BY_GAP_WINDOWS, /* x is time */
    BY_BURSTS,      /* x is the workers' CPU time, less that of the probes */
    BY_STEAL_BURSTS,
    BY_FIBER_SCANS, /* x is time */
    EXPANSIONS,
};

/* Sums over all workers in one poll period. */
struct activity {
    int64_t sampled_ns;
    int64_t burst_cpu_ns, burst_cost_ns;
    int64_t burst_slices;
    int64_t queued_ns, queued_squares;
    /* The runtime's own counts. It counts one slice in `slice_step`, and none if that is 0. */
    int64_t own_slices, slice_step, own_steals;
};

/* One poll period's part in each expansion. */
struct weights {
    unsigned abilities;
    struct weight {
        double scale; /* y is this times what the window saw */
        double x, whole;
    } of[EXPANSIONS];
};

struct weights weights_of(const struct sources *sources, const struct activity *activity);

/* What all rows of a process share. */
struct basis {
    unsigned abilities;
    double sample_period_ns, sample_cost_ns, offcpu_period_ns;
    double fiber_scans;
    struct expansion_sums {
        struct ratio_sums windows; /* y is each window's scale */
        struct ratio_sums own;     /* of this period alone: an interval also pools earlier ones */
        double whole;              /* X */
    } expansions[EXPANSIONS];
    struct ratio_sums probe_share;     /* of the CPU time in bursts */
    struct ratio_sums burst_cores;     /* that time, over the bursts' length */
    double sampled_ns, process_cpu_ns; /* the latter by the kernel, over the same time */
    double queued_ns, queued_squares;  /* from which follows the size of a pick from a queue */
    struct own_count {
        double count, variance;
        int64_t missing_ns; /* in which the metric was inferred, and the runtime gave no count */
    } own_slices, own_steals;
};

void basis_add(struct basis *basis, const struct sources *sources, const struct activity *activity,
               metric_set inferred);

/* The ratios of a row beyond that of each metric. */
enum {
    POOL_MISSED = METRIC_COUNT, /* slices that samples miss, for each that they meet once */
    POOL_PROBE_TIME,            /* in slices, over the rest of their CPU time */
    POOL_ENDS,                  /* slices that were a fiber's last */
    POOLS,
};

/* Durations of which only some were observed. */
struct length_sample {
    struct distribution lengths;
    double observations;
    bool is_scaled; /* the weights are counts; otherwise they give only the shape */
};

/* Of one row. Zeroed, it is empty. */
struct row_evidence {
    double counts[COUNTERS]; /* those that samples add to */
    double scheduler_ns;
    int64_t own_slices; /* of a worker whose runtime counts them, while the probes were off */
    struct pool_sums {
        struct ratio_sums sums; /* in an expansion, x and xx are in the basis */
        double own_y;
    } * pools;                     /* POOLS of them, or NULL */
    struct length_sample *lengths; /* HISTOGRAM_KINDS of them, or NULL */
};

/* What one row gained in a poll period. */
struct observation {
    const struct reading *reading;
    const int64_t *worker_counts; /* NULL for other rows */
    int64_t fibers_replaced;      /* of a group: they ended, and others began */
};

/* A metric's raw value, in every mode that counts it. */
int64_t observation_raw(const struct observation *seen, enum metric metric);

bool observation_has_any(const struct observation *seen, metric_set metrics);

void evidence_add(struct row_evidence *evidence, const struct observation *seen,
                  const struct weights *weights, metric_set inferred, bool has_pools);
void evidence_add_lengths(struct row_evidence *evidence, enum histogram_kind kind,
                          const struct length_sample *sample);
void evidence_release(struct row_evidence *evidence);

/* The expansion of a metric that windows see, or EXPANSIONS. */
enum expansion expansion_of(enum metric metric, unsigned abilities);

/* An interval has few windows or none, so it keeps those of earlier ones, with fading weight. */
void basis_next_interval(struct basis *basis, int64_t interval_ns);
void evidence_next_interval(struct row_evidence *evidence, int64_t interval_ns);
