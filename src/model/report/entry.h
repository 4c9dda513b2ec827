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
    bool is_outdated;         /* the rest is an earlier interval's, and is cleared when needed */
    int64_t uncounted_cpu_ns; /* CPU time whose slices nothing counted */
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
    struct entry_inputs *entry_inputs;                        /* likewise */
};

void entry_init(struct entry *entry, uint64_t id, const char *name);
void entry_release(struct entry *entry);

/* Adds one poll period's figures. Those that are UNKNOWN add nothing. */
void entry_add(struct entry *entry, const int64_t values[METRIC_COUNT]);

/* Gives the `uncounted_ns` of CPU time just before a poll period counts at that poll period's
 * rates, as far as one poll period can speak for them. An interval that has ended does without. */
void entry_count_late(struct entry *entry, int64_t uncounted_ns,
                      const int64_t values[METRIC_COUNT]);

void entry_add_lengths(struct entry *entry, enum histogram_kind kind,
                       const uint32_t counts[HISTOGRAM_BUCKETS], double weight);
void entry_next_interval(struct entry *entry);

/* Holds the run's sums at this, which is 73 years, so that they never overflow. */
#define ENTRY_SATURATED (INT64_MAX / 4)
void entry_saturate(struct entry *entry);

/* The same for a fiber, of which there are so many that touching all their sums is felt. Its
 * interval's sums may be read only while they are active. */
static inline void entry_outdate(struct entry *fiber)
{
    fiber->sums[PERIOD_INTERVAL].is_active = false;
    fiber->sums[PERIOD_INTERVAL].is_outdated = true;
}

/* What a report shows for one metric, given what the period could measure. */
int64_t entry_value(const struct entry *entry, enum period period, metric_set known,
                    enum metric metric);
