/* Fills in a poll period that had no window of probes, from the rates of recent ones that had. */
#pragma once

#include "model/estimate/sources.h"

/* Exponentially decaying sums over the poll periods that had a window. */
struct recent_rates {
    float values[METRIC_COUNT];
    float duration_ns, cpu_ns;
};

/* Of one group or worker. */
struct extrapolation {
    struct recent_rates gaps, steals, slices;
};

/* Learns from the values that the poll period measured, and fills in those that it is to
 * extrapolate. */
void extrapolate(struct extrapolation *extrapolation, const struct sources *sources,
                 int64_t values[METRIC_COUNT]);

/* Likewise for a group's slices, if bursts counted them and samples all but miss them. */
void extrapolate_slices(struct extrapolation *extrapolation, const struct sources *sources,
                        bool is_missed, int64_t values[METRIC_COUNT]);
