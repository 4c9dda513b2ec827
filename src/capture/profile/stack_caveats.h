/* What a profile must admit about the way that it was recorded. */
#pragma once

#include "capture/profile/stack_sums.h"

struct stack_history {
    int64_t recorded_ns, exact_ns; /* in all, and with every probe on */
    bool probes_parks;             /* the runtime has no list in which to find them */
    bool has_left_exact, has_gap_windows, has_missed_window;
    bool was_stopped;   /* fiberprof itself */
    unsigned abilities; /* these two are the last image's */
    struct stack_traits traits;
};

/* Also marks the profile as an estimate, if it is one. Fails if too little was measured. */
int stack_caveats_add(const struct stack_sums *sums, const struct stack_history *history,
                      struct error *error);
