/* Findings about the process as a whole. */
#include <math.h>
#include <stdlib.h>

#include "model/findings/rule_context.h"

#define THROTTLED_MIN_NS 20e6
#define PREEMPTED_MIN_NS 100e6
#define PAUSES_PER_S 5 /* pauses that sum to this many thresholds a second count too */
#define GROWTH_SPAN_MIN_NS 2.5e9
#define GROWTH_PARTS 4

/* For the rules that go by the rate of gaps. */
static enum unjudged why_no_gap_rates(const struct rule_context *context)
{
    enum unjudged why = rule_why_no_gaps(context);

    return why == JUDGED && context->period_ns < RULE_PERIOD_MIN_NS ? UNJUDGED_BRIEF : why;
}

/* The time that fibers had a CPU or wanted one. */
static double demand_ns(const struct rule_context *context)
{
    const int64_t *totals = context->inputs->totals.values;

    return fmax((double)(totals[METRIC_CPU] + totals[METRIC_PREEMPTED] + totals[METRIC_THROTTLED]),
                1);
}

enum unjudged find_throttling(const struct rule_context *context)
{
    const struct subject *totals = &context->inputs->totals;
    double throttled_ns = (double)totals->values[METRIC_THROTTLED];
    double least_ns = rule_low(totals, METRIC_THROTTLED);
    double share = throttled_ns / demand_ns(context);

    if (least_ns < fmax(THROTTLED_MIN_NS, context->threshold * demand_ns(context)))
        return rule_why_no_gaps(context);

    struct finding *finding =
        rule_raise(context, SUBJECT_PROCESS, NULL, share / context->threshold);
    finding->is_estimate = rule_is_estimated(context, METRIC_CPU);
    rule_add_evidence(finding, "throttled_ns", throttled_ns);
    rule_add_evidence(finding, "throttled_pct", 100 * share);
    rule_add_evidence(finding, "cpu_ns", rule_value(totals, METRIC_CPU));
    rule_add_evidence(finding, "gap_max_ns", rule_value(totals, METRIC_GAP_MAX));
    return JUDGED;
}

static int by_time_taken(const void *left, const void *right)
{
    const struct competitor *a = left, *b = right;

    return (a->taken_ns < b->taken_ns) - (a->taken_ns > b->taken_ns);
}

enum unjudged find_contention(const struct rule_context *context)
{
    double preempted_ns = (double)context->inputs->totals.values[METRIC_PREEMPTED];
    double least_ns = rule_low(&context->inputs->totals, METRIC_PREEMPTED);
    double share = preempted_ns / demand_ns(context);

    /* A program that hardly runs loses little, however large the share. */
    if (context->period_ns < RULE_PERIOD_MIN_NS ||
        least_ns < context->threshold * demand_ns(context) ||
        least_ns < fmax(PREEMPTED_MIN_NS, context->period_ns * context->threshold / 2))
        return why_no_gap_rates(context);

    struct finding *finding =
        rule_raise(context, SUBJECT_PROCESS, NULL, share / context->threshold);
    struct competitors competitors = context->inputs->competitors;
    double by_kind_ns[] = {
        [COMPETITOR_OTHER] = 0, [COMPETITOR_TARGET] = 0, [COMPETITOR_FIBERPROF] = 0};

    qsort(competitors.items, competitors.count, sizeof *competitors.items, by_time_taken);
    for (const struct competitor *competitor = competitors.items;
         competitor < competitors.items + competitors.count; competitor++) {
        by_kind_ns[competitor->kind] += (double)competitor->taken_ns;
        if (finding->culprit_count < CULPRITS_MAX &&
            (double)competitor->taken_ns >= preempted_ns / 50)
            finding->culprits[finding->culprit_count++] = *competitor;
    }
    finding->is_estimate = rule_is_estimated(context, METRIC_CPU);
    rule_add_evidence(finding, "preempted_ns", preempted_ns);
    rule_add_evidence(finding, "preempted_pct", 100 * share);
    rule_add_evidence(finding, "other_processes_ns", by_kind_ns[COMPETITOR_OTHER]);
    rule_add_evidence(finding, "own_threads_ns", by_kind_ns[COMPETITOR_TARGET]);
    rule_add_evidence(finding, "fiberprof_ns", by_kind_ns[COMPETITOR_FIBERPROF]);
    return JUDGED;
}

enum unjudged find_park_churn(const struct rule_context *context)
{
    static const double spins_us[PARK_BUCKETS] = PARK_SPINS_US;
    double parks = rule_sum_input(context, INPUT_WAKEUPS);
    double brief = parks - rule_sum_input(context, INPUT_PARKS + PARK_BUCKETS - 1);
    double cores =
        (rule_sum_metric(context, METRIC_CPU) + rule_sum_metric(context, METRIC_SCHEDULER)) /
        context->period_ns;
    double excess = brief / context->period_ns * 1e9 / fmax(cores, 1) / context->threshold;

    if (context->period_ns < RULE_PERIOD_MIN_NS || excess < 1 || brief < parks / 2)
        return why_no_gap_rates(context);

    /* Finds the shortest spin before parking that would avoid most parks. */
    double avoided = 0, spun_ns = 0, spin_ns = 0;
    for (int bucket = 0; bucket < PARK_BUCKETS - 1 && avoided < 0.8 * brief; bucket++) {
        avoided += rule_sum_input(context, INPUT_PARKS + bucket);
        spun_ns += rule_sum_input(context, INPUT_PARK_NS + bucket);
        spin_ns = spins_us[bucket] * 1000;
    }
    avoided = fmin(avoided, parks);
    spun_ns += (parks - avoided) * spin_ns;

    struct finding *finding = rule_raise(context, SUBJECT_PROCESS, NULL, excess);
    finding->is_estimate = rule_is_estimated(context, METRIC_GAPS);
    rule_add_evidence(finding, "parks_per_s", parks / context->period_ns * 1e9);
    rule_add_evidence(finding, "wakeup_mean_ns", rule_sum_input(context, INPUT_WAKEUP_NS) / parks);
    rule_add_evidence(finding, "spin_ns", spin_ns);
    rule_add_evidence(finding, "avoided_pct", 100 * avoided / parks);
    rule_add_evidence(finding, "spin_core_pct", 100 * spun_ns / context->period_ns);
    return JUDGED;
}

enum unjudged find_gc_pauses(const struct rule_context *context)
{
    const struct gc_figures *gc = &context->snapshot->gc;
    bool has_longest = gc->pause_max_ns != UNKNOWN;
    double longest_ns = (double)(has_longest ? gc->pause_max_ns : gc->longest_low_ns);
    double per_second_ns = context->pause_ns / fmax(context->period_ns / 1e9, 1);
    double excess = fmax(longest_ns, per_second_ns / PAUSES_PER_S) / context->threshold;

    if (gc->pause_ns == UNKNOWN && !context->inputs->advice->has_no_collector)
        return rule_why_unknown(context, SHOWS_GC_PAUSES);
    if (excess < 1)
        return has_longest || context->pause_max_ns < context->threshold
                   ? JUDGED
                   : rule_why_unknown(context, SHOWS_GC_PAUSES);

    struct finding *finding = rule_raise(context, SUBJECT_PROCESS, NULL, excess);
    finding->is_estimate = gc->is_estimated;
    rule_add_evidence(finding, "pauses", (double)gc->pauses);
    rule_add_evidence(finding, "pause_ns", context->pause_ns);
    rule_add_evidence(finding, has_longest ? "pause_max_ns" : "pause_max_low_ns", longest_ns);
    rule_add_evidence(finding, "paused_pct", 100 * fmin(context->pause_ns / context->period_ns, 1));
    return JUDGED;
}

struct growth {
    double fibers, span_ns;
};

/* 0 if there are too few counts to show a trend. */
static double counted_span_ns(const struct fiber_counts *counts)
{
    if (counts->count < GROWTH_PARTS)
        return 0;
    return (double)(counts->points[counts->count - 1].at_ns - counts->points[0].at_ns);
}

/* A leak raises the minimum number of fibers; load only raises the peaks. So the minimum of each
 * quarter of the time must exceed that of the one before, which rules out a start-up or a step. */
static struct growth steady_growth(const struct fiber_counts *counts)
{
    struct fiber_count floors[GROWTH_PARTS];
    size_t count = counts->count;

    if (counted_span_ns(counts) < GROWTH_SPAN_MIN_NS)
        return (struct growth){0};
    for (size_t part = 0; part < GROWTH_PARTS; part++) {
        size_t first = part * count / GROWTH_PARTS, end = (part + 1) * count / GROWTH_PARTS;

        floors[part] = counts->points[first];
        for (size_t i = first + 1; i < end; i++) {
            if (counts->points[i].fibers < floors[part].fibers)
                floors[part] = counts->points[i];
        }
    }

    struct fiber_count first = floors[0], last = floors[GROWTH_PARTS - 1];
    int64_t gained = last.fibers - first.fibers;
    for (size_t part = 1; part < GROWTH_PARTS; part++) {
        if (floors[part].fibers - floors[part - 1].fibers <= gained / 10)
            return (struct growth){0};
    }
    /* A smaller gain could be the sampling error of a fiber scan. */
    if (gained < first.fibers / 5)
        return (struct growth){0};
    return (struct growth){(double)gained, (double)(last.at_ns - first.at_ns)};
}

static enum unjudged why_no_trend(const struct rule_context *context)
{
    const struct finding_inputs *inputs = context->inputs;
    bool has_list = inputs->abilities & SHOWS_FIBER_LIST;
    double span_ns = fmax(counted_span_ns(&inputs->fiber_counts[FIBER_COUNTS_RECENT]),
                          counted_span_ns(&inputs->fiber_counts[FIBER_COUNTS_RUN]));
    /* With no list, the counts start again whenever the probes have been off. */
    bool is_whole = has_list || context->snapshot->quality.effective_mode == EFFECTIVE_EXACT ||
                    span_ns >= 0.8 * context->period_ns;

    if (!has_list && !(inputs->abilities & SHOWS_SPAWNS))
        return UNJUDGED_RUNTIME;
    if (!is_whole)
        return UNJUDGED_MODE;
    return span_ns < GROWTH_SPAN_MIN_NS ? UNJUDGED_BRIEF : JUDGED;
}

enum unjudged find_fiber_growth(const struct rule_context *context)
{
    struct growth growth = {0};
    const struct subject *leader = NULL;

    for (enum fiber_count_span span = 0; span < FIBER_COUNT_SPANS; span++) {
        struct growth found = steady_growth(&context->inputs->fiber_counts[span]);
        growth = found.fibers > growth.fibers ? found : growth;
    }
    if (growth.fibers < context->threshold)
        return why_no_trend(context);
    vec_each (group, &context->inputs->groups) {
        if ((double)group->fibers_gained >
            (leader ? (double)leader->fibers_gained : growth.fibers / 2))
            leader = group;
    }

    struct finding *finding = rule_raise(context, leader ? SUBJECT_GROUP : SUBJECT_PROCESS, leader,
                                         growth.fibers / context->threshold);
    finding->is_estimate = rule_is_estimated(context, METRIC_FIBERS);
    rule_add_evidence(finding, "fibers_gained", growth.fibers);
    rule_add_evidence(finding, "span_ns", growth.span_ns);
    rule_add_evidence(finding, "fibers_per_s", growth.fibers / growth.span_ns * 1e9);
    return JUDGED;
}
