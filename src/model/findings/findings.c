#include "model/findings/findings.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "model/findings/rule_context.h"

/* The share of a period that we may have slowed, for its rates still to be the target's own. */
#define SLOWED_SHARE_MAX 0.1

static const struct {
    enum unjudged (*find)(const struct rule_context *context);
    double critical_excess; /* 0: never critical */
    double slowed_excess;   /* the most that our slowing the target down can account for */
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

struct finding *rule_raise(const struct rule_context *context, enum subject_type type,
                           const struct subject *subject, double excess)
{
    struct finding *finding = vec_push(&context->snapshot->findings);
    double critical_excess = rules[context->kind].critical_excess;

    *finding = (struct finding){
        .kind = context->kind,
        .is_critical = critical_excess > 0 && excess >= critical_excess,
        .excess = excess,
        .subject_type = type,
        .subject = subject ? subject->name : context->snapshot->command,
        .location = subject ? subject->location : NULL,
        .tid = subject ? subject->id : 0,
        .advice = context->inputs->advice->texts[context->kind],
    };

    static const char *const names[] = {
        [THRESHOLD_TIME] = "threshold_ns",
        [THRESHOLD_SHARE] = "threshold_pct",
        [THRESHOLD_RATE] = "threshold_per_s",
        [THRESHOLD_COUNT] = "threshold",
    };
    enum threshold_unit unit = finding_table[context->kind].unit;
    rule_note(finding, names[unit], context->threshold * (unit == THRESHOLD_SHARE ? 100 : 1));
    return finding;
}

void rule_note(struct finding *finding, const char *name, double value)
{
    size_t count = 0;

    while (finding->evidence[count].name)
        count++;
    assert(count < EVIDENCE_MAX - 1);
    finding->evidence[count] = (struct evidence){name, value};
}

bool rule_is_estimated(const struct rule_context *context, enum metric metric)
{
    return context->snapshot->quality.estimated & METRIC_BIT(metric);
}

bool rule_can_blame(const struct rule_context *context, const struct subject *group)
{
    const struct advice *advice = context->inputs->advice;

    return !group->name || !advice->owns_group || !advice->owns_group(group->name);
}

bool rule_is_known(const struct rule_context *context, enum metric metric)
{
    return context->inputs->known & METRIC_BIT(metric);
}

enum unjudged rule_why_unknown(const struct rule_context *context, unsigned abilities)
{
    unsigned shown = context->inputs->abilities & (abilities | SHOWS_WORKERS_ONLY);

    return shown == abilities ? UNJUDGED_MODE : UNJUDGED_RUNTIME;
}

enum unjudged rule_why_no_gaps(const struct rule_context *context)
{
    /* With probes alone, a gap that outlasts a burst is never seen. */
    bool sees_long_gaps = context->inputs->abilities & SHOWS_CURRENT_FIBER ||
                          context->snapshot->quality.effective_mode == EFFECTIVE_EXACT;

    return sees_long_gaps && rule_is_known(context, METRIC_GAPS) ? JUDGED
                                                                 : rule_why_unknown(context, 0);
}

double rule_sum_metric(const struct rule_context *context, enum metric metric)
{
    double sum = 0;

    vec_each (worker, &context->inputs->workers)
        sum += (double)MAX(worker->values[metric], 0);
    return sum;
}

double rule_sum_input(const struct rule_context *context, enum finding_input input)
{
    double sum = 0;

    vec_each (worker, &context->inputs->workers)
        sum += (double)worker->inputs[input];
    return sum;
}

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

void findings_draw(struct snapshot *snapshot, const struct thresholds *thresholds)
{
    struct rule_context context = {
        .snapshot = snapshot,
        .inputs = &snapshot->inputs,
        .period_ns = (double)snapshot->duration_ns,
        .pause_ns = (double)MAX(snapshot->gc.pause_ns, 0),
        .pause_max_ns = (double)MAX(snapshot->gc.pause_max_ns, 0),
    };

    snapshot->findings.count = 0;
    for (context.kind = 0; context.kind < FINDING_KINDS; context.kind++) {
        context.threshold = finding_threshold(thresholds, snapshot->inputs.advice, context.kind);
        snapshot->quality.unjudged[context.kind] = apply_rule(&context);
    }
    if (snapshot->findings.count > 0)
        qsort(snapshot->findings.items, snapshot->findings.count, sizeof(struct finding),
              by_urgency);
}
