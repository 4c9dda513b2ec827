/* Findings about the process as a whole. */
#include <math.h>
#include <stdlib.h>

#include "model/findings/inquiry.h"

#define THROTTLED_MIN_NS 20e6
#define PREEMPTED_MIN_NS 100e6
#define PAUSES_PER_S 5 /* of the threshold's length, are as bad as one that reaches it */
#define GROWTH_SPAN_MIN_NS 2.5e9
#define GROWTH_PARTS 4

/* For the rules that go by the rate of gaps. */
static enum unjudged why_no_gap_rates(const struct inquiry *inquiry)
{
    enum unjudged why = inquiry_why_no_gaps(inquiry);

    return why == JUDGED && inquiry->period_ns < INQUIRY_PERIOD_MIN_NS ? UNJUDGED_BRIEF : why;
}

/* The time that fibers had a CPU or wanted one. */
static double demand_ns(const struct inquiry *inquiry)
{
    const int64_t *totals = inquiry->snapshot->totals.values;

    return fmax((double)(totals[METRIC_CPU] + totals[METRIC_PREEMPTED] + totals[METRIC_THROTTLED]),
                1);
}

enum unjudged find_throttling(const struct inquiry *inquiry)
{
    const int64_t *totals = inquiry->snapshot->totals.values;
    double throttled_ns = (double)totals[METRIC_THROTTLED];
    double share = throttled_ns / demand_ns(inquiry);

    if (throttled_ns < THROTTLED_MIN_NS || share < inquiry->threshold)
        return inquiry_why_no_gaps(inquiry);

    struct finding *finding =
        inquiry_raise(inquiry, SUBJECT_PROCESS, NULL, share / inquiry->threshold);
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_CPU);
    inquiry_note(finding, "throttled_ns", throttled_ns);
    inquiry_note(finding, "throttled_pct", 100 * share);
    inquiry_note(finding, "cpu_ns", (double)totals[METRIC_CPU]);
    inquiry_note(finding, "gap_max_ns", (double)totals[METRIC_GAP_MAX]);
    return JUDGED;
}

static int by_time_taken(const void *left, const void *right)
{
    const struct rival *a = left, *b = right;

    return (a->taken_ns < b->taken_ns) - (a->taken_ns > b->taken_ns);
}

enum unjudged find_contention(const struct inquiry *inquiry)
{
    double preempted_ns = (double)inquiry->snapshot->totals.values[METRIC_PREEMPTED];
    double share = preempted_ns / demand_ns(inquiry);

    /* A program that hardly runs loses little, however large the share. */
    if (inquiry->period_ns < INQUIRY_PERIOD_MIN_NS || share < inquiry->threshold ||
        preempted_ns < fmax(PREEMPTED_MIN_NS, inquiry->period_ns * inquiry->threshold / 2))
        return why_no_gap_rates(inquiry);

    struct finding *finding =
        inquiry_raise(inquiry, SUBJECT_PROCESS, NULL, share / inquiry->threshold);
    struct rivals rivals = inquiry->clues->rivals;
    double by_kind_ns[] = {[RIVAL_OTHER] = 0, [RIVAL_TARGET] = 0, [RIVAL_FIBERPROF] = 0};

    qsort(rivals.items, rivals.count, sizeof *rivals.items, by_time_taken);
    for (const struct rival *rival = rivals.items; rival < rivals.items + rivals.count; rival++) {
        by_kind_ns[rival->kind] += (double)rival->taken_ns;
        if (finding->culprit_count < CULPRITS_MAX && (double)rival->taken_ns >= preempted_ns / 50)
            finding->culprits[finding->culprit_count++] = *rival;
    }
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_CPU);
    inquiry_note(finding, "preempted_ns", preempted_ns);
    inquiry_note(finding, "preempted_pct", 100 * share);
    inquiry_note(finding, "other_processes_ns", by_kind_ns[RIVAL_OTHER]);
    inquiry_note(finding, "own_threads_ns", by_kind_ns[RIVAL_TARGET]);
    inquiry_note(finding, "fiberprof_ns", by_kind_ns[RIVAL_FIBERPROF]);
    return JUDGED;
}

enum unjudged find_park_churn(const struct inquiry *inquiry)
{
    static const double spins_us[PARK_BUCKETS] = PARK_SPINS_US;
    double parks = inquiry_sum_clue(inquiry, CLUE_WAKEUPS);
    double brief = parks - inquiry_sum_clue(inquiry, CLUE_PARKS + PARK_BUCKETS - 1);
    double cores =
        (inquiry_sum_metric(inquiry, METRIC_CPU) + inquiry_sum_metric(inquiry, METRIC_SCHEDULER)) /
        inquiry->period_ns;
    double excess = brief / inquiry->period_ns * 1e9 / fmax(cores, 1) / inquiry->threshold;

    if (inquiry->period_ns < INQUIRY_PERIOD_MIN_NS || excess < 1 || brief < parks / 2)
        return why_no_gap_rates(inquiry);

    /* The shortest spin that does most of the good. It ends early for the parks that it avoids. */
    double avoided = 0, spun_ns = 0, spin_ns = 0;
    for (int bucket = 0; bucket < PARK_BUCKETS - 1 && avoided < 0.8 * brief; bucket++) {
        avoided += inquiry_sum_clue(inquiry, CLUE_PARKS + bucket);
        spun_ns += inquiry_sum_clue(inquiry, CLUE_PARK_NS + bucket);
        spin_ns = spins_us[bucket] * 1000;
    }
    avoided = fmin(avoided, parks);
    spun_ns += (parks - avoided) * spin_ns;

    struct finding *finding = inquiry_raise(inquiry, SUBJECT_PROCESS, NULL, excess);
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_GAPS);
    inquiry_note(finding, "parks_per_s", parks / inquiry->period_ns * 1e9);
    inquiry_note(finding, "wakeup_mean_ns", inquiry_sum_clue(inquiry, CLUE_WAKEUP_NS) / parks);
    inquiry_note(finding, "spin_ns", spin_ns);
    inquiry_note(finding, "avoided_pct", 100 * avoided / parks);
    inquiry_note(finding, "spin_core_pct", 100 * spun_ns / inquiry->period_ns);
    return JUDGED;
}

enum unjudged find_gc_pauses(const struct inquiry *inquiry)
{
    double per_second_ns = inquiry->pause_ns / fmax(inquiry->period_ns / 1e9, 1);
    double excess = fmax(inquiry->pause_max_ns, per_second_ns / PAUSES_PER_S) / inquiry->threshold;

    if (inquiry->snapshot->gc.pause_ns == UNKNOWN && !inquiry->clues->advice->has_no_collector)
        return inquiry_why_unknown(inquiry, SHOWS_GC_PAUSES);
    if (excess < 1)
        return JUDGED;

    struct finding *finding = inquiry_raise(inquiry, SUBJECT_PROCESS, NULL, excess);
    finding->is_estimate = inquiry->snapshot->gc.is_estimated;
    inquiry_note(finding, "pauses", (double)inquiry->snapshot->gc.pauses);
    inquiry_note(finding, "pause_ns", inquiry->pause_ns);
    inquiry_note(finding, "pause_max_ns", inquiry->pause_max_ns);
    inquiry_note(finding, "paused_pct", 100 * inquiry->pause_ns / inquiry->period_ns);
    return JUDGED;
}

struct growth {
    double fibers, span_ns;
};

/* 0 if there are too few counts to show a trend. */
static double counted_span_ns(const struct headcounts *counts)
{
    if (counts->count < GROWTH_PARTS)
        return 0;
    return (double)(counts->points[counts->count - 1].at_ns - counts->points[0].at_ns);
}

/*
 * Load comes and goes, but a leak lifts the low points too. So each quarter of the time must have a
 * higher floor than the last, which neither a start-up nor a single step has.
 */
static struct growth steady_growth(const struct headcounts *counts)
{
    struct headcount floors[GROWTH_PARTS];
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

    struct headcount first = floors[0], last = floors[GROWTH_PARTS - 1];
    int64_t gained = last.fibers - first.fibers;
    for (size_t part = 1; part < GROWTH_PARTS; part++) {
        if (floors[part].fibers - floors[part - 1].fibers <= gained / 10)
            return (struct growth){0};
    }
    /* Less could be the noise of a census. */
    if (gained < first.fibers / 5)
        return (struct growth){0};
    return (struct growth){(double)gained, (double)(last.at_ns - first.at_ns)};
}

static enum unjudged why_no_trend(const struct inquiry *inquiry)
{
    const struct clues *clues = inquiry->clues;
    bool has_list = clues->abilities & SHOWS_FIBER_LIST;
    double span_ns = fmax(counted_span_ns(&clues->headcounts[HEADCOUNTS_RECENT]),
                          counted_span_ns(&clues->headcounts[HEADCOUNTS_RUN]));
    /* With no list, the counts start again whenever the probes have been off. */
    bool is_whole = has_list || inquiry->snapshot->quality.effective_mode == EFFECTIVE_EXACT ||
                    span_ns >= 0.8 * inquiry->period_ns;

    if (!has_list && !(clues->abilities & SHOWS_SPAWNS))
        return UNJUDGED_RUNTIME;
    if (!is_whole)
        return UNJUDGED_MODE;
    return span_ns < GROWTH_SPAN_MIN_NS ? UNJUDGED_BRIEF : JUDGED;
}

enum unjudged find_fiber_growth(const struct inquiry *inquiry)
{
    struct growth growth = {0};
    const struct suspect *leader = NULL;

    for (enum headcount_span span = 0; span < HEADCOUNT_SPANS; span++) {
        struct growth found = steady_growth(&inquiry->clues->headcounts[span]);
        growth = found.fibers > growth.fibers ? found : growth;
    }
    if (growth.fibers < inquiry->threshold)
        return why_no_trend(inquiry);
    vec_each (group, &inquiry->clues->groups) {
        if ((double)group->fibers_gained >
            (leader ? (double)leader->fibers_gained : growth.fibers / 2))
            leader = group;
    }

    struct finding *finding = inquiry_raise(inquiry, leader ? SUBJECT_GROUP : SUBJECT_PROCESS,
                                            leader, growth.fibers / inquiry->threshold);
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_FIBERS);
    inquiry_note(finding, "fibers_gained", growth.fibers);
    inquiry_note(finding, "span_ns", growth.span_ns);
    inquiry_note(finding, "fibers_per_s", growth.fibers / growth.span_ns * 1e9);
    return JUDGED;
}
