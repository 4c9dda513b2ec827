#include "capture/profile/stack_caveats.h"

#include <sys/param.h>

/* With probes on for less of the time than this, a profile of parks would mislead. */
#define PROBED_SHARE_MIN 0.5

static int judge_probed_parks(const struct stack_sums *sums, const struct stack_history *history,
                              struct error *error)
{
    struct profile *profile = sums->profile;
    double share = (double)history->exact_ns / (double)MAX(history->recorded_ns, 1);

    if (history->has_left_exact && !history->was_stopped && share < PROBED_SHARE_MIN)
        return fail(
            error, STATUS_FAILED,
            "cannot measure where fibers park: they switch so often that probes fitted the "
            "budget for only %.0f%% of the time; raise --budget by 1 for each 800 parks a second",
            100 * share);
    profile->is_estimate = history->has_left_exact;
    profile_add_caveat(profile, "Parks that began before the probes were on are in no figure.");
    if (history->was_stopped)
        profile_add_caveat(profile,
                           "fiberprof was stopped, so probes were on for %.0f%% of the time, and "
                           "only that is counted.",
                           100 * share);
    else if (history->has_left_exact)
        profile_add_caveat(profile,
                           "Probes fitted the budget for %.0f%% of the time, and only that is "
                           "counted; raise --budget.",
                           100 * share);
    if (!(history->abilities & SHOWS_READY))
        profile_add_caveat(profile, "The runtime does not tell when a fiber is woken, so each "
                                    "park includes the wait in the queue after it.");
    if (profile->total_count > 1 && !sums->has_many_parks)
        profile_add_caveat(profile, "All parks have one stack. If the runtime reports a stop after "
                                    "it has left the fiber, that stack is its scheduler's.");
    return 0;
}

int stack_caveats_add(const struct stack_sums *sums, const struct stack_history *history,
                      struct error *error)
{
    struct profile *profile = sums->profile;

    profile->is_estimate =
        profile->kind != PROFILE_OFF_CPU || sums->has_thinned || history->has_gap_windows;
    if (history->traits.why_truncated && profile->truncated_samples)
        profile_add_caveat(profile, "%s", history->traits.why_truncated);
    if (history->traits.caveat)
        profile_add_caveat(profile, "%s", history->traits.caveat);
    if (history->has_missed_window)
        profile_add_caveat(profile, "Gaps are missing: at times fiberprof was stopped or stuck, or "
                                    "the kernel refused the scheduler hook.");
    if (history->has_gap_windows)
        profile_add_caveat(profile, "To keep within the budget, gaps were followed in short "
                                    "windows, and weighted to stand for all.");
    else if (sums->has_thinned)
        profile_add_caveat(profile, "To keep within the budget, short gaps were sampled, and "
                                    "weighted to stand for all.");
    return history->probes_parks ? judge_probed_parks(sums, history, error) : 0;
}
