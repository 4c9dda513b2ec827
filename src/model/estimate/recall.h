/* Figures that only windows measure, for a stretch in which no window fell. */
#pragma once

#include "model/estimate/method.h"

#define RECALLED_METRICS_MAX 5

/* Sums over the stretches that had a window, fading with time. */
struct recalled {
    float values[RECALLED_METRICS_MAX];
    float duration_ns, cpu_ns;
};

/* Of one group or worker. */
struct recall {
    struct recalled gaps, steals, slices;
};

/* Learns from the values that the stretch measured, and fills in those that it is to recall. */
void recall_apply(struct recall *recall, const struct method *method, int64_t values[METRIC_COUNT]);

/* Likewise for a group's slices, if bursts counted them and samples all but miss them. */
void recall_slices(struct recall *recall, const struct method *method, bool is_missed,
                   int64_t values[METRIC_COUNT]);
