/* The limit on what we cost a target. src/capture/budget/budget.h explains it. */
#pragma once

#include <linux/types.h>

/* The ways in which we cost the target time, from the lowest priority to the highest. */
enum cost_source {
    COST_PROBES,
    COST_GC_PROBES, /* these and the next are rare, and can stay on between bursts */
    COST_STEAL_PROBES,
    COST_SWITCHES,
    COST_SOURCES,
};

struct cost_meter {
    __u64 total_ns;
    __u64 is_constant; /* it is on all the time, and draws on the token bucket */
    __u64 depth_ns;    /* while it is: how far ahead of now the bucket's due_ns may be */
    __u64 limit_ns;    /* otherwise: the total at which its window ends, or 0 */
    __u64 spent_ns;    /* when it passed that, or 0; the guard then takes the source off */
};

struct token_bucket {
    __u64 due_ns;       /* when what has been drawn will have been earned */
    __u64 ns_per_token; /* the time that it takes to earn 1 ns of cost; 0: no limit */
    struct cost_meter meters[COST_SOURCES];
};
