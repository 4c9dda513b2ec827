#include "model/estimate/extrapolation.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "model/estimate/estimate.h"

#define MEMORY_NS (2 * NS_PER_S)

/* What was seen of a nearly idle target says little about a busy one. */
#define GROWTH_MAX 1.1

static void learn(struct recent_rates *past, const struct sources *sources,
                  const enum metric *metrics, size_t count, const int64_t values[METRIC_COUNT])
{
    float kept = expf(-(float)sources->duration_ns / MEMORY_NS);

    for (size_t i = 0; i < count; i++)
        past->values[i] = past->values[i] * kept + (float)MAX(values[metrics[i]], 0);
    past->duration_ns = past->duration_ns * kept + (float)sources->duration_ns;
    past->cpu_ns = past->cpu_ns * kept + (float)sources->cpu_ns;
}

/* Goes by the target's CPU time, so that nothing is extrapolated for one that has stopped. */
static void fill(const struct recent_rates *past, const struct sources *sources,
                 const enum metric *metrics, size_t count, int64_t values[METRIC_COUNT])
{
    double scale = 0;

    if (past->duration_ns > 0)
        scale = MIN((double)sources->cpu_ns / MAX(past->cpu_ns, 1),
                    GROWTH_MAX * (double)sources->duration_ns / past->duration_ns);
    for (size_t i = 0; i < count; i++)
        values[metrics[i]] = llround(past->values[i] * scale);
}

void extrapolate(struct extrapolation *extrapolation, const struct sources *sources,
                 int64_t values[METRIC_COUNT])
{
    static const enum metric steals[] = {METRIC_STEALS};
    static const enum metric gaps[EXTRAPOLATED_METRICS_MAX] = {
        METRIC_BLOCKED, METRIC_PREEMPTED, METRIC_THROTTLED, METRIC_GAPS, METRIC_PARKED_SYSCALL};

    if (sources->extrapolates_steals)
        fill(&extrapolation->steals, sources, steals, ARRAY_SIZE(steals), values);
    else if (sources_saw_steals(sources))
        learn(&extrapolation->steals, sources, steals, ARRAY_SIZE(steals), values);

    if (sources->extrapolates_gaps) {
        fill(&extrapolation->gaps, sources, gaps, ARRAY_SIZE(gaps), values);
        estimate_add_up(values);
        values[METRIC_PARKED] += values[METRIC_PARKED_SYSCALL];
    } else if (sources->gaps_ns > 0) {
        learn(&extrapolation->gaps, sources, gaps, ARRAY_SIZE(gaps), values);
    }
}

void extrapolate_slices(struct extrapolation *extrapolation, const struct sources *sources,
                        bool is_missed, int64_t values[METRIC_COUNT])
{
    static const enum metric counts[] = {METRIC_SLICES, METRIC_PREEMPTIONS, METRIC_MIGRATIONS};
    int64_t recent_rates[METRIC_COUNT];

    if (is_missed) {
        learn(&extrapolation->slices, sources, counts, ARRAY_SIZE(counts), values);
    } else if (!sources->extrapolates_slices) {
        extrapolation->slices = (struct recent_rates){0};
    } else {
        fill(&extrapolation->slices, sources, counts, ARRAY_SIZE(counts), recent_rates);
        if (recent_rates[METRIC_SLICES] > MAX(values[METRIC_SLICES], 0))
            fill(&extrapolation->slices, sources, counts, ARRAY_SIZE(counts), values);
    }
}
