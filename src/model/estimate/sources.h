/* Which sources were on during a poll period, and so which metrics are known or estimated. */
#pragma once

#include "model/report/coverage.h"

struct sources {
    enum effective_mode mode; /* never mixed */
    unsigned abilities;       /* the runtime's */
    int64_t end_ns, duration_ns;
    int64_t exact_end_ns; /* when exact probing last ended; 0 while it goes on */

    /* For how much of the poll period each source was on. */
    int64_t probed_ns, gaps_ns, fiber_scan_ns;
    bool counts_all_steals, follows_gc;
    bool misses_steals; /* their probes came off well before its end */
    bool is_blind;      /* much of it went unseen, as while fiberprof was stopped */
    bool extrapolates_gaps, extrapolates_steals,
        extrapolates_slices; /* no window fell in the poll period, but one did lately */
    bool is_seeding;         /* some fibers that were waiting all along have yet to be found */
    int64_t late_workers;    /* that may have run fibers before they were watched */

    int64_t sample_period_ns, sample_cost_ns;
    int64_t own_cost_ns; /* of attaching and detaching */
    int64_t cpu_ns, basis_ns;
};

static inline bool sources_saw_steals(const struct sources *sources)
{
    return sources->counts_all_steals || sources->probed_ns > 0;
}

/* Sets the poll period's known and estimated metrics, its duration and its mode. */
void sources_describe(const struct sources *sources, struct poll_period *poll_period);
