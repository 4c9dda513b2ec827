/* How a stretch of time was measured, and so which metrics it can give. */
#pragma once

#include "model/report/coverage.h"

struct method {
    enum effective_mode mode; /* never mixed */
    unsigned abilities;       /* the runtime's */
    int64_t end_ns, duration_ns;
    int64_t exact_end_ns; /* when exact probing last ended; 0 while it goes on */

    /* For how much of the stretch each source was looking. */
    int64_t probed_ns, gaps_ns, census_ns;
    bool counts_all_steals, follows_gc;
    bool misses_steals; /* their probes came off well before its end */
    bool is_blind;      /* much of it went unseen, as while fiberprof was stopped */
    bool recalls_gaps, recalls_steals,
        recalls_slices;   /* no window fell in the stretch, but one did lately */
    bool is_seeding;      /* some fibers that were waiting all along have yet to be found */
    int64_t late_workers; /* that may have run fibers before they were watched */

    int64_t sample_period_ns, sample_cost_ns;
    int64_t own_cost_ns; /* of attaching and detaching */
    int64_t cpu_ns, basis_ns;
};

static inline bool method_saw_steals(const struct method *method)
{
    return method->counts_all_steals || method->probed_ns > 0;
}

/* Sets the stretch's known and estimated metrics, and the fields that only copy the method's. */
void method_describe(const struct method *method, struct stretch *stretch);
