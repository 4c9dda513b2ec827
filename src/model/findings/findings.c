#include "model/findings/findings.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "model/findings/rule_context.h"

/* If the agent slowed the target for more than this share of a period, findings may be ours. */
#define SLOWED_SHARE_MAX 0.1

static const struct {
    enum unjudged (*find)(const struct rule_context *context);
    double critical_excess; /* 0: never critical */
    double slowed_excess;   /* a smaller excess may be the agent's doing */
} rules[FINDING_KINDS] = {
    [FINDING_LONG_SLICE] = {find_long_slices, 10},
    [FINDING_BLOCKING_IN_FIBER] = {find_blocking, 10, RULE_SLOWDOWN_MAX},
    [FINDING_CPU_THROTTLED] = {find_throttling, 5, INFINITY},
    [FINDING_CPU_CONTENTION] = {find_contention, 3, INFINITY},
    [FINDING_QUEUE_DELAY] = {find_queue_delay, 10, INFINITY},
    [FINDING_TINY_SLICES] = {find_tiny_slices, 0},
    [FINDING_IMBALANCE] = {find_imbalance, 0},
    [FINDING_PARK_CHURN] = {find_park_churn, 0},
    [FINDING_GC_PAUSES] = {find_gc_pauses, 10},
    [FINDING_FIBER_GROWTH] = {find_fiber_growth, 100, INFINITY},
};

static int by_urgency(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->is_critical != b->is_critical)
        return a->is_critical ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->excess != b->excess)
        return a->excess > b->excess ? -1 : 1;
    return strcmp(a->subject ? a->subject : "", b->subject ? b->subject : "");
}

/* Drops the findings from `first` on that we may have caused. True if there were any. */
static bool withdraw_slowed(const struct rule_context *context, size_t first)
{
    struct snapshot *snapshot = context->snapshot;
    size_t count = snapshot->findings.count;

    snapshot->findings.count = first;
    for (size_t i = first; i < count; i++) {
        if (snapshot->findings.items[i].excess > rules[context->kind].slowed_excess)
            snapshot->findings.items[snapshot->findings.count++] = snapshot->findings.items[i];
    }
    return snapshot->findings.count < count;
}

static enum unjudged apply_rule(const struct rule_context *context)
{
    const struct snapshot *snapshot = context->snapshot;
    size_t count = snapshot->findings.count;

    if (!snapshot->inputs.advice || snapshot->duration_ns <= 0)
        return UNJUDGED_IDLE;

    enum unjudged why = rules[context->kind].find(context);
    if ((double)context->inputs->slowed_ns > SLOWED_SHARE_MAX * context->period_ns &&
        withdraw_slowed(context, count))
        why = UNJUDGED_SLOWED;
    if (snapshot->findings.count > count)
        return JUDGED;
    if (why != UNJUDGED_RUNTIME && why != UNJUDGED_MODE && !snapshot_is_active(snapshot))
        return UNJUDGED_IDLE;
    return why;
}

void findings_evaluate(struct snapshot *snapshot, const struct thresholds *thresholds)
{
    struct rule_context context = {
        .snapshot = snapshot,
        .inputs = &snapshot->inputs,
        .period_ns = (double)snapshot->duration_ns,
        .pause_ns = (double)MAX(snapshot->gc.pause_ns, 0),
        .pause_max_ns = (double)MAX(snapshot->gc.longest_high_ns, 0),
    };

    snapshot->findings.count = 0;
    for (context.kind = 0; context.kind < FINDING_KINDS; context.kind++) {
        context.threshold = finding_threshold(thresholds, snapshot->inputs.advice, context.kind);
        context.critical_excess = rules[context.kind].critical_excess;
        snapshot->quality.unjudged[context.kind] = apply_rule(&context);
    }
    vec_sort(&snapshot->findings, by_urgency);
}
