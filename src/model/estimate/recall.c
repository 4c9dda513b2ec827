#include "model/estimate/recall.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "model/estimate/estimate.h"

#define MEMORY_NS (2 * NS_PER_S)

/* What was seen of a nearly idle target says little about a busy one. */
#define GROWTH_MAX 1.1

static void learn(struct recalled *past, const struct method *method, const enum metric *metrics,
                  size_t count, const int64_t values[METRIC_COUNT])
{
    float kept = expf(-(float)method->duration_ns / MEMORY_NS);

    for (size_t i = 0; i < count; i++)
        past->values[i] = past->values[i] * kept + (float)MAX(values[metrics[i]], 0);
    past->duration_ns = past->duration_ns * kept + (float)method->duration_ns;
    past->cpu_ns = past->cpu_ns * kept + (float)method->cpu_ns;
}

/* Goes by the target's CPU time, so that nothing is recalled for one that has stopped. */
static void fill(const struct recalled *past, const struct method *method,
                 const enum metric *metrics, size_t count, int64_t values[METRIC_COUNT])
{
    double scale = 0;

    if (past->duration_ns > 0)
        scale = MIN((double)method->cpu_ns / MAX(past->cpu_ns, 1),
                    GROWTH_MAX * (double)method->duration_ns / past->duration_ns);
    for (size_t i = 0; i < count; i++)
        values[metrics[i]] = llround(past->values[i] * scale);
}

void recall_apply(struct recall *recall, const struct method *method, int64_t values[METRIC_COUNT])
{
    static const enum metric steals[] = {METRIC_STEALS};
    static const enum metric gaps[RECALLED_METRICS_MAX] = {
        METRIC_BLOCKED, METRIC_PREEMPTED, METRIC_THROTTLED, METRIC_GAPS, METRIC_PARKED_SYSCALL};

    if (method->recalls_steals)
        fill(&recall->steals, method, steals, ARRAY_SIZE(steals), values);
    else if (method_saw_steals(method))
        learn(&recall->steals, method, steals, ARRAY_SIZE(steals), values);

    if (method->recalls_gaps) {
        fill(&recall->gaps, method, gaps, ARRAY_SIZE(gaps), values);
        estimate_add_up(values);
        values[METRIC_PARKED] += values[METRIC_PARKED_SYSCALL];
    } else if (method->gaps_ns > 0) {
        learn(&recall->gaps, method, gaps, ARRAY_SIZE(gaps), values);
    }
}

void recall_slices(struct recall *recall, const struct method *method, bool is_missed,
                   int64_t values[METRIC_COUNT])
{
    static const enum metric counts[] = {METRIC_SLICES, METRIC_PREEMPTIONS, METRIC_MIGRATIONS};
    int64_t recalled[METRIC_COUNT];

    if (is_missed) {
        learn(&recall->slices, method, counts, ARRAY_SIZE(counts), values);
    } else if (!method->recalls_slices) {
        recall->slices = (struct recalled){0};
    } else {
        fill(&recall->slices, method, counts, ARRAY_SIZE(counts), recalled);
        if (recalled[METRIC_SLICES] > MAX(values[METRIC_SLICES], 0))
            fill(&recall->slices, method, counts, ARRAY_SIZE(counts), values);
    }
}
