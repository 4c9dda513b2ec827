/* How well a period was measured, from which a report's `quality` and its nulls follow. */
#pragma once

#include "model/report/snapshot.h"

enum row_kind {
    ROW_TOTALS,
    ROW_GROUP,
    ROW_FIBER,
    ROW_WORKER,
    ROW_KINDS,
};

/* The time between two polls. A change of mode forces a poll, so it has one mode throughout. */
struct poll_period {
    int64_t duration_ns;
    enum effective_mode mode; /* never mixed */
    int64_t probed_ns;
    int64_t slowed_ns; /* in which a JVM recompiled code that the agent invalidated */
    int64_t sample_hz; /* 0 if nothing was sampled */
    int64_t samples, probe_hits, lost, unlisted_fibers, unlisted_workers, ungrouped_fibers;
    int64_t clamps, clamped_ns;
    int64_t cost_ns;            /* to the target */
    int64_t cpu_ns, own_cpu_ns; /* that the target used, and that fiberprof did */
    int64_t basis_ns;           /* the CPU time that the budget is a share of */
    metric_set known[ROW_KINDS];
    metric_set inferred[ROW_KINDS]; /* of those: from samples or windows, and not counted */
    metric_set own[ROW_KINDS];      /* of those: counted by the runtime, and not by BPF */
    metric_set estimated;           /* inferred, or in doubt for another reason */
    metric_set late; /* these also cover the `late_ns` before, when they were unknown */
    int64_t late_ns;
    metric_set lapsed[ROW_KINDS]; /* these may lack the last `lapse_ns` */
    int64_t lapse_ns;
    struct gc_figures gc;
    int64_t gc_late_ns; /* like late_ns */
};

/* The sum of the poll periods of an interval or a run. */
struct coverage {
    struct poll_period sum;
    int64_t mode_ns[EFFECTIVE_MIXED];
    int64_t known_ns[ROW_KINDS][METRIC_COUNT];
    int64_t gc_known_ns;
    bool has_earlier_gc; /* that an earlier period could not read */
};

void coverage_add(struct coverage *coverage, const struct poll_period *poll_period);
bool coverage_is_exact(const struct coverage *coverage);

/* The metrics that were measured for so much of the period that a figure can be given. */
metric_set coverage_known(const struct coverage *coverage, enum row_kind kind);

/* The time for which a known metric was not measured, over the time for which it was. */
double coverage_missing(const struct coverage *coverage, enum row_kind kind, enum metric metric);

struct quality coverage_quality(const struct coverage *coverage, enum mode mode);
struct gc_figures coverage_gc(const struct coverage *coverage);
