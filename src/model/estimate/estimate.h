/* Scales one poll period's readings up to metrics. docs/overhead.md gives the reasoning. */
#pragma once

#include "bpf/abi/worker.h"
#include "model/estimate/reading.h"
#include "model/estimate/sources.h"

/* One account's counters in recent bursts, as exponentially decaying sums. */
struct burst_memory {
    float counts[COUNTERS];
};

/* Likewise, for a group: how many of its slices were a fiber's last. */
struct turnover {
    float slices, ends;
};

/* What holds for every account of the target in one poll period. */
struct estimator {
    const struct sources *sources;
    double gap_scale, fiber_scan_scale, wall_scale;
    double burst_scale; /* events in the poll period for each one in its bursts */
    double steal_scale;
    double own_scale; /* `burst_scale` by the runtime's own count of slices, or 0 */
    double fading;
    double length_bias_ns; /* how much longer slices truly are than bursts made them */
};

/* Sums over all workers. */
struct activity {
    int64_t sampled_ns;
    int64_t burst_cpu_ns, burst_cost_ns;
    int64_t burst_slices, burst_steals;
    int64_t own_slices, own_steals;
};

struct estimator estimator_new(const struct sources *sources, const struct activity *activity);

void estimator_remember(const struct estimator *estimator, struct burst_memory *memory,
                        const struct reading *reading);

/* The metrics that all kinds of row have. The others are set to UNKNOWN. */
void estimate(const struct estimator *estimator, const struct reading *reading,
              const struct burst_memory *memory, int64_t values[METRIC_COUNT]);

/* Likewise, but a group that samples all but miss has its slices from bursts alone. True for such a
 * group. */
bool estimate_group(const struct estimator *estimator, const struct reading *reading,
                    const struct burst_memory *memory, int64_t values[METRIC_COUNT]);

/* Sets `slices`, and the counts that are a share of it. It may be UNKNOWN. */
void estimate_set_slices(const struct burst_memory *memory, int64_t slices,
                         int64_t values[METRIC_COUNT]);

/* Sets the off-CPU and run times from their parts. */
void estimate_add_up(int64_t values[METRIC_COUNT]);

/* How many of a group's fibers ended in a poll period of bursts, which saw `ended` of them do so.
 */
int64_t estimate_ends(const struct estimator *estimator, struct turnover *turnover,
                      const struct reading *reading, int64_t ended, int64_t slices);

/* The next three return the time that they cut. This one fits a run time into the poll period. */
int64_t estimate_cap(const struct estimator *estimator, int64_t values[METRIC_COUNT]);

/* Shrinks the rows' run times, in proportion, until their sum fits. Samples give way first. */
int64_t estimate_cap_sum(int64_t (*rows)[METRIC_COUNT], size_t count, int64_t room_ns);

/* `counts` are the gains of the worker's counters. */
int64_t estimate_worker(const struct estimator *estimator, const struct reading *reading,
                        const int64_t counts[WORKER_COUNTERS], int64_t values[METRIC_COUNT]);

/* A worker's CPU time that bursts do not account for, where they are all that there is. */
int64_t estimate_unattributed_ns(const struct estimator *estimator, const struct reading *reading,
                                 const int64_t counts[WORKER_COUNTERS]);

/* Finds the bias at which the groups' slices add up to the runtime's own count. `groups` are their
 * estimates with no bias. */
void estimator_fit(struct estimator *estimator, const int64_t (*groups)[METRIC_COUNT], size_t count,
                   int64_t own_slices);

/* Are these slices shorter than the doubt in their length? A group's count can still be fitted to
 * the runtime's own, but one fiber's could be anything. */
bool estimate_is_swamped(const int64_t values[METRIC_COUNT]);

/* Are these slices so short that the probes' own time puts their count in doubt? */
bool estimate_is_rough(const struct estimator *estimator, const int64_t values[METRIC_COUNT]);
