/* The sums that the state machine keeps for each fiber, group and worker. */
#pragma once

#include "bpf/abi/histogram.h"
#include "bpf/abi/phase.h"

/*
 * A phase clock is the time spent in a phase, open stays included, in one word that a single atomic
 * add keeps whole. Entering at t adds 1 - (t << 8), and leaving adds the opposite. So the low byte
 * is the number of open stays, and the total at time T is the rest plus that number times T.
 */
#define PHASE_CLOCK_SHIFT 8
#define PHASE_CLOCK_ENTER(time_ns) (1 - ((__u64)(time_ns) << PHASE_CLOCK_SHIFT))

/* A group can have more open stays than a byte holds, so it also keeps their number roughly. */
#define STAYS_STEP 16

/* What a brief slice in a burst counts for. One that is less likely to fit counts for more. */
#define BURST_SLICE_WEIGHT 16

enum counter {
    COUNT_SLICES,
    COUNT_GAPS,
    COUNT_PREEMPTIONS,
    COUNT_STEALS,
    COUNT_MIGRATIONS,
    COUNT_RETURNS, /* slices whose fiber's last worker was known, so that a migration would show */
    COUNT_SAMPLED_SLICES,  /* slices that a sample met */
    COUNT_SPANNING_SLICES, /* those that several met, or in which the worker blocked */
    /* Sums over a burst's whole slices of the chance that samples meet one never, and just once.
     * Both are scaled by the sampling period. Then the probes' own time in those slices. */
    COUNT_MET_NEVER,
    COUNT_MET_ONCE,
    COUNT_PROBE_NS,
    /* Sampled times, each with the sum of the squares of its terms, which estimates its variance.
     */
    COUNT_CPU_NS,
    COUNT_CPU_SQUARES,
    COUNT_QUEUED_NS,
    COUNT_QUEUED_SQUARES,
    COUNT_DELAY_NS,
    COUNT_DELAY_SQUARES,
    COUNT_BLOCKED_NS,
    COUNT_BLOCKED_SQUARES,
    COUNT_SYSCALL_NS,
    COUNT_SYSCALL_SQUARES,
    COUNTERS,
};

/* A term is squared in this unit, and is cut at 2^28 of them, so that the sums do not overflow. */
#define SQUARE_UNIT_NS 16384

static inline __u64 sample_square(__u64 ns)
{
    __u64 units = ns / SQUARE_UNIT_NS;

    return units >> 28 ? 1ULL << 56 : units * units;
}

/* User space resets the maxima as it reads. */
struct account {
    __u64 phase_clocks[PHASE_COUNT];
    __u64 counts[COUNTERS];
    __u64 slice_max_ns, gap_max_ns;
};

struct histograms {
    __u32 target;
    __u32 buckets[BPF_HISTOGRAM_KINDS][HISTOGRAM_BUCKETS];
};
