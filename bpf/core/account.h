/* Adding to accounts. A figure goes to a fiber's row, its group and its worker alike. */
#pragma once

#include "bpf/core/maps.h"

__noinline int count_clamp(__u32 target_index, __u64 cut_ns)
{
    struct target *target = target_at(target_index);

    if (target) {
        atomic_add(target->news.clamps, 1);
        atomic_add(target->news.clamped_ns, cut_ns);
    }
    return 0;
}

/* The end of a stay. One before its start is impossible, so it is moved there, and counted. */
static __always_inline __u64 not_before(__u32 target_index, __u64 end_ns, __u64 start_ns)
{
    if (end_ns >= start_ns)
        return end_ns;
    count_clamp(target_index, start_ns - end_ns);
    return start_ns;
}

/* `change` opens or closes at most one stay. */
static __always_inline void add_to_group(struct group *group, __u32 phase, __u64 change)
{
    __u64 old = __sync_fetch_and_add(&group->account.phase_clocks[phase], change);

    if ((old ^ (old + change)) & STAYS_STEP)
        atomic_add(group->open_stays[phase], (__s8)change * STAYS_STEP);
}

/* A stay begins (sign 1) or ends (sign -1). Phases that are not a fiber's are passed over. */
__noinline int account_stay(__u32 group_index, __u32 row_index, __u32 phase, __u64 time_ns,
                            __s64 sign)
{
    if (phase > PHASE_OTHER)
        return 0;

    __u64 change = PHASE_CLOCK_ENTER(time_ns) * sign;
    struct group *group = group_at(group_index);
    if (group)
        add_to_group(group, phase, change);
    struct fiber_row *row = fiber_row_at(row_index);
    if (row)
        atomic_add(row->account.phase_clocks[phase], change);
    return 0;
}

__noinline int account_count(struct worker *worker, __u32 group_index, __u32 row_index,
                             __u32 counter, __u64 amount)
{
    if (!worker || counter >= COUNTERS)
        return 0;

    /* Only a group's counter can have two writers at once. */
    worker->account.counts[counter] += amount;
    struct group *group = group_at(group_index);
    if (group)
        atomic_add(group->account.counts[counter], amount);
    struct fiber_row *row = fiber_row_at(row_index);
    if (row)
        row->account.counts[counter] += amount;
    if (row_index < ROWS_MAX && !globals.touched_rows[row_index])
        globals.touched_rows[row_index] = true;
    return 0;
}

/* Adds one term to a sampled time. */
static __always_inline void account_sample(struct worker *worker, __u32 group, __u32 row,
                                           __u32 counter, __u64 ns)
{
    account_count(worker, group, row, counter, ns);
    account_count(worker, group, row, counter + 1, sample_square(ns));
}

static __always_inline void raise_maximum(__u64 *maximum, __u64 ns)
{
    UNROLLED
    for (int attempt = 0; attempt < 3; attempt++) {
        __u64 seen = ONCE(*maximum);
        if (seen >= ns || atomic_swap_if(*maximum, seen, ns))
            return;
    }
}

#define MAXIMUM_IN(account, is_gap) ((is_gap) ? &(account).gap_max_ns : &(account).slice_max_ns)

/* A slice or gap has lasted `ns`, so far or in all. */
__noinline int account_length(struct worker *worker, __u32 group_index, __u32 row_index,
                              bool is_gap, __u64 ns)
{
    if (!worker)
        return 0;

    raise_maximum(MAXIMUM_IN(worker->account, is_gap), ns);
    struct group *group = group_at(group_index);
    if (group)
        raise_maximum(MAXIMUM_IN(group->account, is_gap), ns);
    struct fiber_row *row = fiber_row_at(row_index);
    if (row)
        raise_maximum(MAXIMUM_IN(row->account, is_gap), ns);
    return 0;
}

/* Histograms are large, so their owner gets them on first use. Without, percentiles are null. */
static __always_inline void add_to_histogram(__u32 *owner, __u32 target, __u32 kind, __u32 bucket,
                                             __u32 times, bool is_shared)
{
    if (!ONCE(*owner)) {
        __u32 index = pool_take(TABLE_HISTOGRAMS, 0, target);
        struct histograms *taken = histograms_at(index);
        if (taken)
            taken->target = atomic_swap_if(*owner, 0, index) ? target : TARGET_DISCARDED;
    }

    struct histograms *owned = histograms_at(*owner);
    if (!owned)
        return;
    /* Linux 6.1 forgets the bounds of a spilled value, so this one is made where it is checked. */
    __u64 index = (__u64)kind * HISTOGRAM_BUCKETS + bucket % HISTOGRAM_BUCKETS;
    barrier_var(index);
    if (index >= sizeof owned->buckets / sizeof(__u32))
        return;
    __u32 *count = (__u32 *)owned->buckets + index;
    if (is_shared)
        atomic_add(*count, times);
    else
        *count += times;
}

__noinline int account_histogram(struct worker *worker, __u32 group_index, __u32 kind, __u64 ns,
                                 __u32 times)
{
    if (!worker)
        return 0;

    __u32 bucket = histogram_bucket(ns);
    barrier_var(bucket);
    add_to_histogram(&worker->histograms, worker->target, kind, bucket, times, false);
    struct group *group = group_at(group_index);
    if (group)
        add_to_histogram(&group->histograms, worker->target, kind, bucket, times, true);
    return 0;
}
