/* Buckets for durations: eight to each doubling, so a bucket's middle is within 6% of its ends. */
#pragma once

#include <linux/types.h>

#define HISTOGRAM_BUCKETS 256
#define HISTOGRAM_UNIT_LOG2 4

enum histogram_kind {
    HISTOGRAM_SLICE,
    HISTOGRAM_QUEUED,
    HISTOGRAM_KINDS,
    /* Only in BPF: the slices that samples have timed, where HISTOGRAM_SLICE has those of probes.
     */
    HISTOGRAM_LONG_SLICE = HISTOGRAM_KINDS,
    BPF_HISTOGRAM_KINDS,
};

/* Branch-free, so that the verifier has one path to follow. The last bucket starts at 4 minutes. */
static inline __u32 histogram_bucket(__u64 ns)
{
    __u64 units = ns >> HISTOGRAM_UNIT_LOG2;
    __u64 shift = 0;

    if (units >> 34)
        return HISTOGRAM_BUCKETS - 1;
#pragma GCC unroll 5
    for (__u64 step = 16; step; step /= 2)
        shift += step & (__u64)((7 - (__s64)(units >> (shift + step))) >> 63);
    return shift * 8 + (units >> shift);
}

static inline __u64 histogram_middle_ns(__u32 bucket)
{
    __u32 shift = bucket < 8 ? 0 : bucket / 8 - 1;

    return (2 * (__u64)(bucket - shift * 8) + 1) << (shift + HISTOGRAM_UNIT_LOG2 - 1);
}
