/* Findings about what a group does within its slices. The ledger keeps pauses out of those. */
#include <math.h>

#include "model/findings/inquiry.h"

#define TINY_SLICES_MIN_PER_S 10000
#define TINY_SHARE_MIN 0.2 /* of the workers' CPU time */
#define TINY_CORES_MIN 0.1

static enum unjudged why_no_long_slices(const struct inquiry *inquiry)
{
    const struct quality *quality = &inquiry->snapshot->quality;

    vec_each (group, &inquiry->clues->groups) {
        if ((double)group->clues[CLUE_SLOWED_HELD_MAX_NS] >= inquiry->threshold)
            return UNJUDGED_SLOWED;
    }
    if (quality->effective_mode == EFFECTIVE_EXACT)
        return JUDGED;
    /* Only samples can follow a slice that outlasts a burst, and only one that outlasts a period.
     */
    if (!(inquiry->clues->abilities & SHOWS_CURRENT_FIBER) ||
        !inquiry_is_known(inquiry, METRIC_CPU) ||
        inquiry->threshold * (double)quality->sample_hz < 1e9)
        return inquiry_why_unknown(inquiry, 0);
    vec_each (group, &inquiry->clues->groups) {
        double least_ns = fmax(inquiry->threshold, 0.1 * (double)group->values[METRIC_CPU]);

        if ((double)group->clues[CLUE_UNMARKED_NS] >= least_ns && inquiry_can_blame(inquiry, group))
            return inquiry_why_unknown(inquiry, 0);
    }
    return JUDGED;
}

enum unjudged find_long_slices(const struct inquiry *inquiry)
{
    bool is_estimate = inquiry_is_estimated(inquiry, METRIC_CPU);

    vec_each (group, &inquiry->clues->groups) {
        double held_ns = (double)group->clues[CLUE_HELD_MAX_NS];
        double slowed_ns = (double)group->clues[CLUE_SLOWED_HELD_MAX_NS];

        if (slowed_ns > INQUIRY_SLOWDOWN_MAX * inquiry->threshold)
            held_ns = fmax(held_ns, slowed_ns);
        if (held_ns < inquiry->threshold || !inquiry_can_blame(inquiry, group))
            continue;

        struct finding *finding =
            inquiry_raise(inquiry, SUBJECT_GROUP, group, held_ns / inquiry->threshold);
        finding->is_estimate = is_estimate;
        inquiry_note(finding, "slice_cpu_max_ns", held_ns);
        /* A slice is counted when it becomes long, which may have been in an earlier interval. */
        inquiry_note(finding, "long_slices", fmax((double)group->clues[CLUE_LONG_SLICES], 1));
        inquiry_note(finding, "cpu_ns", (double)group->values[METRIC_CPU]);
    }
    return why_no_long_slices(inquiry);
}

enum unjudged find_blocking(const struct inquiry *inquiry)
{
    bool is_estimate = inquiry_is_estimated(inquiry, METRIC_BLOCKED);
    double seconds = fmax(inquiry->period_ns / 1e9, 1);

    vec_each (group, &inquiry->clues->groups) {
        double blocked_ns = (double)group->values[METRIC_BLOCKED];
        double longest_ns = (double)group->clues[CLUE_BLOCK_MAX_NS];
        double excess = longest_ns / inquiry->threshold;

        /* Brief waits for locks add up on many cores, and an estimate can multiply a single one. */
        if (blocked_ns >= 0.1 * (double)group->values[METRIC_RUN])
            excess =
                fmax(excess, blocked_ns / seconds / inquiry->threshold / (is_estimate ? 2 : 1));
        if (excess < 1 || !inquiry_can_blame(inquiry, group))
            continue;

        struct finding *finding = inquiry_raise(inquiry, SUBJECT_GROUP, group, excess);
        finding->is_estimate = is_estimate;
        inquiry_note(finding, "blocked_ns", blocked_ns > 0 ? blocked_ns : UNKNOWN);
        inquiry_note(finding, "block_max_ns", longest_ns > 0 ? longest_ns : UNKNOWN);
        inquiry_note(finding, "run_ns", (double)group->values[METRIC_RUN]);
    }
    return inquiry_why_no_gaps(inquiry);
}

enum unjudged find_tiny_slices(const struct inquiry *inquiry)
{
    double scheduler_ns = inquiry_sum_metric(inquiry, METRIC_SCHEDULER);
    double all_ns = scheduler_ns + inquiry_sum_metric(inquiry, METRIC_CPU);
    double all_slices = (double)inquiry->snapshot->totals.values[METRIC_SLICES];

    if (!inquiry_is_known(inquiry, METRIC_SLICES) ||
        inquiry->snapshot->quality.probed_fraction <= 0)
        return inquiry_why_unknown(inquiry, 0);
    if (inquiry->period_ns < INQUIRY_PERIOD_MIN_NS)
        return UNJUDGED_BRIEF;
    vec_each (group, &inquiry->clues->groups) {
        double slices = (double)group->values[METRIC_SLICES];
        double cpu_ns = (double)group->values[METRIC_CPU];
        double rate = slices / inquiry->period_ns * 1e9;
        if (rate < TINY_SLICES_MIN_PER_S || cpu_ns <= 0 || !inquiry_can_blame(inquiry, group))
            continue;

        double probe_ns = (double)group->clues[CLUE_PROBE_NS];
        double its_scheduler_ns = scheduler_ns * slices / fmax(all_slices, slices);
        double mean_ns = fmax(cpu_ns - probe_ns, cpu_ns / 16) / slices;
        if (mean_ns >= inquiry->threshold ||
            cpu_ns + its_scheduler_ns <
                fmax(all_ns * TINY_SHARE_MIN, inquiry->period_ns * TINY_CORES_MIN))
            continue;

        struct finding *finding =
            inquiry_raise(inquiry, SUBJECT_GROUP, group, inquiry->threshold / mean_ns);
        finding->is_estimate = probe_ns > 0 || inquiry_is_estimated(inquiry, METRIC_CPU);
        inquiry_note(finding, "slice_cpu_mean_ns", mean_ns);
        inquiry_note(finding, "slices_per_s", rate);
        /* Between probed slices, most of the time is the probes' own. */
        inquiry_note(finding, "scheduler_mean_ns",
                     probe_ns > cpu_ns / 10 ? UNKNOWN : its_scheduler_ns / slices);
    }
    return JUDGED;
}
