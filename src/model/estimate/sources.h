/* Which sources were on during a poll period, and so how each metric is known. */
#pragma once

#include "model/report/coverage.h"

enum source_state {
    SOURCE_CONSTANT,
    SOURCE_IN_WINDOWS,
    SOURCE_LAPSED, /* it was meant to be constant, but came off well before the end */
};

struct sources {
    enum effective_mode mode; /* never mixed */
    unsigned abilities;       /* the runtime's */
    int64_t end_ns, duration_ns;
    int64_t exact_end_ns; /* when exact probing last ended; 0 while it goes on */

    enum source_state gaps, steals;
    bool is_sampled, follows_gc;
    bool is_gc_stale;                   /* the collector's probes came off well before this poll */
    int64_t fiber_scans, fiber_scan_ns; /* and the time that they stood for */

    /* A poll period has at most one window. It stands for the time since the one before. */
    int64_t window_weight_ns;
    int64_t probed_ns, gaps_ns; /* for how long it had probes, and the scheduler hooks */

    bool is_blind;        /* much of it went unseen, as when exact mode ended unnoticed */
    int64_t lapse_ns;     /* at its end, after constant scheduler hooks had come off */
    bool is_seeding;      /* some fibers that were waiting all along have yet to be found */
    int64_t late_workers; /* that may have run fibers before they were watched */

    int64_t sample_period_ns, offcpu_period_ns;
    int64_t sample_cost_ns, own_cost_ns;  /* the latter of attaching and detaching */
    int64_t cpu_ns, own_cpu_ns, basis_ns; /* as in struct poll_period */
};

/* Fills in how the poll period knows each metric, and its duration and mode. */
void sources_describe(const struct sources *sources, struct poll_period *poll_period);
