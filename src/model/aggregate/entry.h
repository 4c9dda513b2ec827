/* The running sums of one group, fiber or worker, for the interval and for the whole run. */
#pragma once

#include "bpf/abi/phase.h"
#include "model/estimate/evidence.h"

enum period {
    PERIOD_INTERVAL,
    PERIOD_RUN,
    PERIODS,
};

struct sums {
    bool is_active;
    bool is_outdated;             /* the sums are an earlier interval's; entry_add clears them */
    int64_t values[METRIC_COUNT]; /* what was counted; evidence gives the rest */
};

struct entry {
    uint64_t id;
    const char *name;
    enum fiber_state state;
    enum phase phase; /* a fiber's, if probes show it; else PHASE_NONE */
    uint64_t fiber;   /* the one that a worker has, if probes show it; else 0 */
    bool is_closed;   /* nothing more will be added */
    bool has_pools;   /* it keeps what windows see */
    struct sums sums[PERIODS];
    struct row_evidence *evidence; /* for each period; NULL until there is any */
    struct distribution (*lengths)[PERIODS][HISTOGRAM_KINDS]; /* NULL until there is one */
    struct entry_inputs *inputs;                              /* likewise */
};

void entry_init(struct entry *entry, uint64_t id, const char *name);
void entry_release(struct entry *entry);

/* Adds one poll period's figures. Those that are UNKNOWN add nothing. */
void entry_add(struct entry *entry, const int64_t values[METRIC_COUNT]);

/* Adds one poll period's evidence for the metrics that it infers. */
void entry_observe(struct entry *entry, const struct observation *seen,
                   const struct weights *weights, metric_set inferred);

/* Durations that were all counted, and a sample of the others. */
void entry_add_lengths(struct entry *entry, enum histogram_kind kind,
                       const struct distribution *lengths);
void entry_sample_lengths(struct entry *entry, enum histogram_kind kind,
                          const struct length_sample *sample);
void entry_next_interval(struct entry *entry, int64_t interval_ns);

/* Likewise, but lazy, for fibers, which are too many to clear. Read the interval's sums only while
 * `is_active`. */
static inline void entry_outdate(struct entry *fiber)
{
    fiber->sums[PERIOD_INTERVAL].is_active = false;
    fiber->sums[PERIOD_INTERVAL].is_outdated = true;
}

/* Caps the run's sums at 73 years, so that they never overflow. */
#define ENTRY_SATURATED (INT64_MAX / 4)
void entry_saturate(struct entry *entry);
