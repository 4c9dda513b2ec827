/* One report as plain data. Every output is a function of this. Its strings are untrusted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"
#include "model/report/distribution.h"
#include "model/report/finding.h"
#include "model/report/gc.h"
#include "model/report/metric.h"

/* What the user asked for. */
enum mode {
    MODE_AUTO,
    MODE_EXACT,
    MODE_SAMPLE,
};

/* What was done. */
enum effective_mode {
    EFFECTIVE_EXACT,
    EFFECTIVE_BURST,
    EFFECTIVE_SAMPLE,
    EFFECTIVE_MIXED,
};

enum fiber_state {
    FIBER_UNKNOWN,
    FIBER_RUNNING,
    FIBER_QUEUED,
    FIBER_PARKED,
    FIBER_DONE,
};

struct quality {
    enum mode mode;
    enum effective_mode effective_mode;
    double probed_fraction; /* the share of the time in which every probe was on */
    int64_t sample_hz;      /* UNKNOWN if nothing was sampled */
    int64_t samples;
    int64_t probe_hits;
    double overhead_pct;    /* of the target's CPU time; negative if unknown */
    double budget_used_pct; /* the same, but of no less CPU time than the budget's floor */
    int64_t overhead_ns, target_cpu_ns, own_cpu_ns;
    int64_t lost;               /* events that could not be counted */
    int64_t unlisted_fibers;    /* counted in their group, but left with no row of their own */
    int64_t unlisted_workers;   /* finished, and their rows dropped */
    int64_t ungrouped_fibers;   /* counted under "(other)", because the group table was full */
    int64_t clamps, clamped_ns; /* impossible durations that were cut, and by how much in all */
    metric_set estimated;
    metric_set rough; /* those estimates that may be far off, because slices are so short */
    enum unjudged unjudged[FINDING_KINDS];
};

/* A group, a fiber, a worker or the totals. */
struct row {
    uint64_t id;      /* a fiber's id or a worker's thread id */
    const char *name; /* NULL for a fiber or group that has none */
    enum fiber_state state;
    int64_t values[METRIC_COUNT];
    struct bounds bounds[METRIC_COUNT]; /* also of an estimate that is too loose to have a value */
    struct distribution *slice_lengths; /* a group's; NULL if it has no percentiles */
};

struct rows {
    VEC(struct row) shown; /* in the order in which they are printed */
    size_t total;          /* before --top cut them */
};

struct snapshot {
    bool is_summary;
    pid_t pid;
    const char *command;
    const char *runtime;
    const char *runtime_version; /* NULL if unknown */
    const char *children_hint;   /* where else fibers may run; NULL if nowhere */
    int64_t start_unix_ns;
    int64_t duration_ns;
    struct quality quality;
    struct gc_figures gc;
    struct row totals;
    struct rows groups, fibers, workers;
    struct finding_inputs inputs;
    VEC(struct finding) findings;
};

/* The order and number of groups and fibers. */
struct ranking {
    enum metric key;
    size_t top; /* 0: all */
};

/* Which rows a table lists, as --by. */
enum report_by {
    BY_GROUP,
    BY_FIBER,
    BY_WORKER,
};

const struct rows *snapshot_rows(const struct snapshot *snapshot, enum report_by by);

/* The scope of the metrics that such rows carry. */
enum metric_scope snapshot_scope(enum report_by by);

/* Whether any fiber ran or waited for a worker. */
bool snapshot_is_active(const struct snapshot *snapshot);

/* Frees the rows of a snapshot that owns them, and their names. */
void snapshot_release(struct snapshot *snapshot);
