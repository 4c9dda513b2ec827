#include "model/findings/rule_context.h"

#include <assert.h>
#include <sys/param.h>

#include "model/estimate/bounds.h"

struct finding *rule_raise(const struct rule_context *context, enum subject_type type,
                           const struct subject *subject, double excess)
{
    struct finding *finding = vec_push(&context->snapshot->findings);

    *finding = (struct finding){
        .kind = context->kind,
        .is_critical = context->critical_excess > 0 && excess >= context->critical_excess,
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
    rule_add_evidence(finding, names[unit],
                      context->threshold * (unit == THRESHOLD_SHARE ? 100 : 1));
    return finding;
}

void rule_add_evidence(struct finding *finding, const char *name, double value)
{
    size_t count = 0;

    while (finding->evidence[count].name)
        count++;
    assert(count < EVIDENCE_MAX - 1);
    finding->evidence[count] = (struct evidence){name, value};
}

double rule_low(const struct subject *subject, enum metric metric)
{
    struct bounds bounds = subject->bounds[metric];

    return (double)(bounds.high ? bounds.low : subject->values[metric]);
}

double rule_high(const struct subject *subject, enum metric metric)
{
    return (double)(subject->bounds[metric].high ?: subject->values[metric]);
}

double rule_value(const struct subject *subject, enum metric metric)
{
    return (double)bounds_shown(subject->bounds[metric], subject->values[metric]);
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
