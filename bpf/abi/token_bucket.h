/* The limits on what we cost a target. */
#pragma once

#include <linux/types.h>

/* Each is a way in which we cost the target time, with a token bucket of its own. */
enum token_bucket_id {
    TOKEN_BUCKET_PROBES,
    TOKEN_BUCKET_STEAL_PROBES, /* these and the next are rare, and stay between bursts */
    TOKEN_BUCKET_GC_PROBES,
    TOKEN_BUCKET_SWITCHES,
    TOKEN_BUCKETS,
};

struct token_bucket {
    __u64 total_ns;
    __u64 due_ns;       /* when what has been spent will have been earned */
    __u64 depth_ns;     /* how far ahead of now that may be */
    __u32 ns_per_token; /* the time that it takes to earn 1 ns of cost; 0: no limit */
    __u32 is_constant;  /* what it pays for stays on between windows */
    __u64 spent_ns;     /* when it ran out, or 0; the guard then takes off what it pays for */
};
