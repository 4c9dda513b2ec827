#include "model/estimate/extrapolation.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "model/estimate/estimate.h"

#define MEMORY_NS (2 * NS_PER_S)

/* What was seen of a nearly idle target says little about a busy one. */
#define GROWTH_MAX 1.1

static void learn(struct recent_rates *past, const struct sources *sources,
                  const int64_t values[METRIC_COUNT])
{
    float kept = expf(-(float)sources->duration_ns / MEMORY_NS);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        past->values[metric] = past->values[metric] * kept + (float)MAX(values[metric], 0);
    past->duration_ns = past->duration_ns * kept + (float)sources->duration_ns;
    past->cpu_ns = past->cpu_ns * kept + (float)sources->cpu_ns;
}

/* Goes by the target's CPU time, so that nothing is extrapolated for one that has stopped. */
static void fill(const struct recent_rates *past, const struct sources *sources,
                 bool (*is_chosen)(enum metric), int64_t values[METRIC_COUNT])
{
    double scale = 0;

    if (past->duration_ns > 0)
        scale = MIN((double)sources->cpu_ns / MAX(past->cpu_ns, 1),
                    GROWTH_MAX * (double)sources->duration_ns / past->duration_ns);
    each_metric (metric) {
        if (is_chosen(metric))
            values[metric] = llround(past->values[metric] * scale);
    }
}

static bool counts_steals(enum metric metric)
{
    return metric_table[metric].source == FROM_STEAL_PROBES;
}

void extrapolate(struct extrapolation *extrapolation, const struct sources *sources,
                 int64_t values[METRIC_COUNT])
{
    if (sources->extrapolates_steals)
        fill(&extrapolation->steals, sources, counts_steals, values);
    else if (sources_saw_steals(sources))
        learn(&extrapolation->steals, sources, values);

    if (sources->extrapolates_gaps) {
        fill(&extrapolation->gaps, sources, metric_is_timed_by_gap_hook, values);
        estimate_add_up(values);
        values[METRIC_PARKED] += values[METRIC_PARKED_SYSCALL];
    } else if (sources->gaps_ns > 0) {
        learn(&extrapolation->gaps, sources, values);
    }
}

void extrapolate_slices(struct extrapolation *extrapolation, const struct sources *sources,
                        bool is_missed, int64_t values[METRIC_COUNT])
{
    int64_t filled[METRIC_COUNT];

    if (is_missed) {
        learn(&extrapolation->slices, sources, values);
    } else if (!sources->extrapolates_slices) {
        extrapolation->slices = (struct recent_rates){0};
    } else {
        fill(&extrapolation->slices, sources, metric_counts_slices, filled);
        if (filled[METRIC_SLICES] > MAX(values[METRIC_SLICES], 0))
            fill(&extrapolation->slices, sources, metric_counts_slices, values);
    }
}
