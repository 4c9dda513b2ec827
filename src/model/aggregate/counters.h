/*
 * One process's figures since we attached, for a scraper: sums of intervals, which only ever grow.
 * Its size is bounded. Its names are valid UTF-8, and untrusted.
 */
#pragma once

#include "base/clock.h"
#include "model/aggregate/deltas.h"
#include "model/aggregate/top_rows.h"

/* Scrapes are rarer than intervals, so a finding or flag of one interval is shown for this long. */
#define COUNTERS_HOLD_NS (60 * NS_PER_S)
/* A figure that can no longer be measured is shown for this many more intervals. */
#define COUNTERS_NULL_INTERVALS 5
#define COUNTERS_WORKERS_MAX 128
#define COUNTERS_FINDINGS_MAX 64

#define COUNTERS_OTHER "(other)"
#define COUNTERS_UNNAMED "(unnamed)"

struct counter_row {
    char *label;                   /* a group's name or a worker's thread id */
    const struct ranked_row *rank; /* NULL for (other) */
    metric_set had;                /* the metrics that have ever had a value */
    /* Doubles, because a million parked fibers overflow 64 bits of nanoseconds within hours. */
    double values[METRIC_COUNT];
    double older_maxima[METRIC_COUNT];
    struct coarse_histogram histograms[HISTOGRAM_KINDS];
};

struct held_finding {
    enum finding_kind kind;
    enum subject_type subject_type;
    bool is_critical;
    char *subject;
    int64_t seen_ns;
};

/* Zeroed but for `groups_max` at the start. Its times are on the clock of `observed_ns`. */
struct counters {
    size_t groups_max;
    VEC(struct counter_row) rows[ROW_KINDS]; /* groups and workers only */
    struct top_rows ranks[ROW_KINDS];
    VEC(struct held_finding) findings;

    uint64_t intervals;
    uint64_t known_in[ROW_KINDS][METRIC_COUNT]; /* the last interval that had it */
    int64_t estimated_ns[METRIC_COUNT];         /* when it was last estimated; 0: never */
    int64_t maxima_since_ns;
    int64_t observed_ns, probed_ns, cost_ns, finding_ns[FINDING_KINDS];
    int64_t samples, probe_hits, lost, unlisted_fibers, ungrouped_fibers;
    struct quality quality; /* of the last interval */
    struct gc_figures gc;
    int64_t gc_mark_ns, gc_sweep_ns;
    uint64_t gc_known_in;
    int64_t gc_estimated_ns;
};

void counters_add(struct counters *counters, const struct snapshot *interval,
                  const struct deltas *deltas);
void counters_release(struct counters *counters);

/* Whether the row has a figure for that metric now. Percentiles stand for their histograms. */
bool counters_show(const struct counters *counters, enum row_kind kind,
                   const struct counter_row *row, enum metric metric);
bool counters_show_gc(const struct counters *counters);
double counters_value(const struct counter_row *row, enum metric metric);

/* Whether a time (0: never) lies within the last COUNTERS_HOLD_NS. */
bool counters_hold(const struct counters *counters, int64_t time_ns);
