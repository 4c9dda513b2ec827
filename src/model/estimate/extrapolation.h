/* Figures that only windows measure, for a poll period in which no window fell. */
#pragma once

#include "model/estimate/sources.h"

/* Sums over the poll periods that had a window, fading with time. */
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
