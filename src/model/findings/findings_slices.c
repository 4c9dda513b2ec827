/* Findings about what a group does within its slices. BPF leaves GC pauses out of slices. */
#include <math.h>

#include "model/findings/rule_context.h"

#define TINY_SLICES_MIN_PER_S 10000
#define TINY_SHARE_MIN 0.2 /* of the workers' CPU time */
#define TINY_CORES_MIN 0.1

static enum unjudged why_no_long_slices(const struct rule_context *context)
{
    const struct quality *quality = &context->snapshot->quality;

    vec_each (group, &context->inputs->groups) {
        if ((double)group->inputs[INPUT_SLOWED_HELD_MAX_NS] >= context->threshold)
            return UNJUDGED_SLOWED;
    }
    if (quality->effective_mode == EFFECTIVE_EXACT)
        return JUDGED;
    /* A slice that outlasts a burst is seen only by samples, and only if it spans two of them. */
    if (!(context->inputs->abilities & SHOWS_CURRENT_FIBER) ||
        !rule_is_known(context, METRIC_CPU) ||
        context->threshold * (double)quality->sample_hz < 1e9)
        return rule_why_unknown(context, 0);
    vec_each (group, &context->inputs->groups) {
        double least_ns = fmax(context->threshold, 0.1 * (double)group->values[METRIC_CPU]);

        if ((double)group->inputs[INPUT_UNMARKED_NS] >= least_ns && rule_can_blame(context, group))
            return rule_why_unknown(context, 0);
    }
    return JUDGED;
}

enum unjudged find_long_slices(const struct rule_context *context)
{
    bool is_estimate = rule_is_estimated(context, METRIC_CPU);

    vec_each (group, &context->inputs->groups) {
        double held_ns = (double)group->inputs[INPUT_HELD_MAX_NS];
        double slowed_ns = (double)group->inputs[INPUT_SLOWED_HELD_MAX_NS];

        if (slowed_ns > RULE_SLOWDOWN_MAX * context->threshold)
            held_ns = fmax(held_ns, slowed_ns);
        if (held_ns < context->threshold || !rule_can_blame(context, group))
            continue;

        struct finding *finding =
            rule_raise(context, SUBJECT_GROUP, group, held_ns / context->threshold);
        finding->is_estimate = is_estimate;
        rule_add_evidence(finding, "slice_cpu_max_ns", held_ns);
        /* A slice is counted when it becomes long, which may have been in an earlier interval. */
        rule_add_evidence(finding, "long_slices",
                          fmax((double)group->inputs[INPUT_LONG_SLICES], 1));
        rule_add_evidence(finding, "cpu_ns", rule_value(group, METRIC_CPU));
    }
    return why_no_long_slices(context);
}

enum unjudged find_blocking(const struct rule_context *context)
{
    bool is_estimate = rule_is_estimated(context, METRIC_BLOCKED);
    double seconds = fmax(context->period_ns / 1e9, 1);

    vec_each (group, &context->inputs->groups) {
        double blocked_ns = rule_low(group, METRIC_BLOCKED);
        double longest_ns = (double)group->inputs[INPUT_BLOCK_MAX_NS];
        double excess = longest_ns / context->threshold;

        /* Brief waits for locks add up on many cores. */
        if (blocked_ns >= 0.1 * rule_low(group, METRIC_RUN))
            excess = fmax(excess, blocked_ns / seconds / context->threshold);
        if (excess < 1 || !rule_can_blame(context, group))
            continue;

        struct finding *finding = rule_raise(context, SUBJECT_GROUP, group, excess);
        finding->is_estimate = is_estimate;
        rule_add_evidence(finding, "blocked_ns", rule_value(group, METRIC_BLOCKED) ?: UNKNOWN);
        rule_add_evidence(finding, "block_max_ns", longest_ns > 0 ? longest_ns : UNKNOWN);
        rule_add_evidence(finding, "run_ns", rule_value(group, METRIC_RUN));
    }
    return rule_why_no_gaps(context);
}

enum unjudged find_tiny_slices(const struct rule_context *context)
{
    double scheduler_ns = rule_sum_metric(context, METRIC_SCHEDULER);
    double all_ns = scheduler_ns + rule_sum_metric(context, METRIC_CPU);
    double all_slices = (double)context->inputs->totals.values[METRIC_SLICES];

    if (!rule_is_known(context, METRIC_SLICES) || context->snapshot->quality.probed_fraction <= 0)
        return rule_why_unknown(context, 0);
    if (context->period_ns < RULE_PERIOD_MIN_NS)
        return UNJUDGED_BRIEF;
    vec_each (group, &context->inputs->groups) {
        /* A count that is too loose to show still has a lower bound. */
        double slices = fmax(rule_value(group, METRIC_SLICES), rule_low(group, METRIC_SLICES));
        double cpu_ns = (double)group->values[METRIC_CPU];
        double rate = slices / context->period_ns * 1e9;
        if (rate < TINY_SLICES_MIN_PER_S || cpu_ns <= 0 || !rule_can_blame(context, group))
            continue;

        double probe_ns = (double)group->inputs[INPUT_PROBE_NS];
        double its_scheduler_ns = scheduler_ns * slices / fmax(all_slices, slices);
        double mean_ns = fmax(cpu_ns - probe_ns, cpu_ns / 16) / slices;
        if (mean_ns * slices / rule_low(group, METRIC_SLICES) >= context->threshold ||
            cpu_ns + its_scheduler_ns <
                fmax(all_ns * TINY_SHARE_MIN, context->period_ns * TINY_CORES_MIN))
            continue;

        struct finding *finding =
            rule_raise(context, SUBJECT_GROUP, group, context->threshold / mean_ns);
        finding->is_estimate = probe_ns > 0 || rule_is_estimated(context, METRIC_CPU);
        rule_add_evidence(finding, "slice_cpu_mean_ns", mean_ns);
        rule_add_evidence(finding, "slices_per_s", rate);
        /* Between probed slices, most of the time is the probes' own. */
        rule_add_evidence(finding, "scheduler_mean_ns",
                          probe_ns > cpu_ns / 10 ? UNKNOWN : its_scheduler_ns / slices);
    }
    return JUDGED;
}
