/* From readings to metrics. Pure arithmetic; docs/overhead.md gives the reasoning. */
#pragma once

#include "capture/method.h"
#include "capture/reading.h"

/* What recent bursts have shown of one account, fading with time. */
struct burst_memory {
    float met_never, met_once;
    float slices, preemptions, migrations, returns;
};

/* Likewise, for a group: how many of its slices were a fiber's last. */
struct turnover {
    float slices, ends;
};

/* What holds for every account of the target in one stretch. */
struct estimator {
    const struct method *method;
    double gap_scale, census_scale, wall_scale;
    double burst_scale; /* events in the stretch for each one in its bursts */
    double steal_scale;
    double fading;
    double length_bias_ns; /* how much longer slices truly are than bursts made them */
};

/* Sums over all workers. */
struct activity {
    int64_t sampled_ns;
    int64_t burst_cpu_ns, burst_cost_ns;
    int64_t burst_steals;
    int64_t own_slices, own_steals;
};

struct estimator estimator_new(const struct method *method, const struct activity *activity);

void estimator_remember(const struct estimator *estimator, struct burst_memory *memory,
                        const struct reading *reading);

/* The metrics that all kinds of row have. The others are set to UNKNOWN. */
void estimate(const struct estimator *estimator, const struct reading *reading,
              const struct burst_memory *memory, int64_t values[METRIC_COUNT]);

/* How many of a group's fibers ended in a stretch of bursts, which saw `ended` of them do so. */
int64_t estimate_ends(const struct estimator *estimator, struct turnover *turnover,
                      const struct reading *reading, int64_t ended, int64_t slices);

/* One fiber or worker cannot have run for longer than the stretch, whatever chance made of it. */
void estimate_cap(const struct estimator *estimator, int64_t values[METRIC_COUNT]);

/* `counts` are the gains of the worker's counters. */
void estimate_worker(const struct estimator *estimator, const struct reading *reading,
                     const int64_t counts[WORKER_COUNTERS], int64_t values[METRIC_COUNT]);

/* A worker's CPU time that bursts do not account for, where they are all that there is. */
int64_t estimate_unattributed_ns(const struct estimator *estimator, const struct reading *reading,
                                 const int64_t counts[WORKER_COUNTERS]);

/* Finds the bias at which the groups' slices add up to the runtime's own count. `groups` are their
 * estimates with no bias. */
void estimator_fit(struct estimator *estimator, const int64_t (*groups)[METRIC_COUNT], size_t count,
                   int64_t own_slices);

/* Are these slices so short that the probes' own time swamps them? */
bool estimate_is_rough(const struct estimator *estimator, const int64_t values[METRIC_COUNT]);
