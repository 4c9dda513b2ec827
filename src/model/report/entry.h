/* The running sums of one group, fiber or worker, for the interval and for the whole run. */
#pragma once

#include "bpf/abi/phase.h"
#include "model/report/coverage.h"
#include "model/report/distribution.h"

enum period {
    PERIOD_INTERVAL,
    PERIOD_RUN,
    PERIODS,
};

struct sums {
    bool is_active;
    bool is_outdated;         /* the sums are an earlier interval's; entry_add clears them */
    int64_t uncounted_cpu_ns; /* CPU time in which slices went uncounted */
    int64_t values[METRIC_COUNT];
};

struct entry {
    uint64_t id;
    const char *name;
    enum fiber_state state;
    enum phase phase; /* a fiber's, if probes show it; else PHASE_NONE */
    uint64_t fiber;   /* the one that a worker has, if probes show it; else 0 */
    bool is_closed;   /* nothing more will be added */
    bool is_group;    /* or the totals, which are the group of all fibers */
    struct sums sums[PERIODS];
    struct distribution (*lengths)[PERIODS][HISTOGRAM_KINDS]; /* NULL until there is one */
    struct entry_inputs *inputs;                              /* likewise */
};

void entry_init(struct entry *entry, uint64_t id, const char *name);
void entry_release(struct entry *entry);

/* Adds one poll period's figures. Those that are UNKNOWN add nothing. */
void entry_add(struct entry *entry, const int64_t values[METRIC_COUNT]);

/* Extrapolates backwards: adds slice counts for `uncounted_ns` of earlier CPU time, at the rates in
 * `values`. An interval that was already reported stays as it was. */
void entry_count_late(struct entry *entry, int64_t uncounted_ns,
                      const int64_t values[METRIC_COUNT]);

void entry_add_lengths(struct entry *entry, enum histogram_kind kind,
                       const uint32_t counts[HISTOGRAM_BUCKETS], double weight);
void entry_next_interval(struct entry *entry);

/* Caps the run's sums at 73 years, so that they never overflow. */
#define ENTRY_SATURATED (INT64_MAX / 4)
void entry_saturate(struct entry *entry);

/* A lazy entry_next_interval for fibers, which are too many to clear. Read the interval's sums only
 * while `is_active`. */
static inline void entry_outdate(struct entry *fiber)
{
    fiber->sums[PERIOD_INTERVAL].is_active = false;
    fiber->sums[PERIOD_INTERVAL].is_outdated = true;
}

/* What a report shows for one metric, given what the period could measure. */
int64_t entry_value(const struct entry *entry, enum period period, metric_set known,
                    enum metric metric);
