/* Gathering finding inputs about slices: long ones, blocked ones, and how they end. */
#pragma once

#include "bpf/core/maps.h"

static __always_inline void input_raise(__u64 *maximum, __u64 ns)
{
    __u64 seen = ONCE(*maximum);

    if (seen < ns && !atomic_swap_if(*maximum, seen, ns) && ONCE(*maximum) < ns)
        *maximum = ns;
}

__noinline int input_block(__u32 group_index, __u64 blocked_ns)
{
    struct group *group = group_at(group_index);

    if (group)
        input_raise(&group->inputs[INPUT_BLOCK_MAX_NS], blocked_ns);
    return 0;
}

__noinline int input_long_slice(__u32 group_index, __u64 held_ns, bool is_new)
{
    struct group *group = group_at(group_index);

    if (!group)
        return 0;
    input_raise(&group->inputs[INPUT_HELD_MAX_NS], held_ns);
    if (is_new)
        atomic_add(group->inputs[INPUT_LONG_SLICES], 1);
    return 0;
}

/* The current slice has had `held_ns` of CPU time that nothing excuses, so far or in all. */
static __always_inline void input_slice_held(struct target *target, struct worker *worker,
                                             __u32 group, __s64 held_ns)
{
    /* Where there are samples, they count long slices, also those in a burst. */
    if (held_ns >= (__s64)target->settings.long_slice_ns &&
        !(target->settings.is_sampled && target->settings.is_readable))
        input_long_slice(group, held_ns, atomic_swap_if(worker->locked.current.is_long, 0, 1));
}

/* The fiber is in a call that the runtime plans for, so its time so far held up nobody. */
static __always_inline void input_excuse(struct worker *worker, __u64 cpu_ns)
{
    worker->locked.current.excused_ns = later(worker->locked.current.excused_ns, cpu_ns);
    worker->sampler.runtime_ns = 0;
}

/*
 * Samples' weights overstate the CPU time of a thread that shares its CPU, and the kernel's count
 * moves only at ticks and switches, so a slice gets the lesser of the two.
 */
static __always_inline void input_sample(struct target *target, struct worker *worker, __u32 group,
                                         bool goes_on, __u64 weight_ns)
{
    struct worker_sampler *slice = &worker->sampler;
    __u64 runtime_ns = bpf_get_current_task_btf()->se.sum_exec_runtime;

    if (!goes_on || !slice->runtime_ns) {
        slice->runtime_ns = runtime_ns;
        slice->held_ns = slice->is_long = 0;
        return;
    }
    slice->held_ns += weight_ns;

    __u64 held_ns = runtime_ns - slice->runtime_ns;
    if (held_ns > slice->held_ns)
        held_ns = slice->held_ns;
    if (held_ns < target->settings.long_slice_ns)
        return;
    input_long_slice(group, held_ns, !slice->is_long);
    slice->is_long = true;
}

static __always_inline void input_unmarked_sample(__u32 group_index, __u64 weight_ns)
{
    struct group *group = group_at(group_index);

    if (group)
        atomic_add(group->inputs[INPUT_UNMARKED_NS], weight_ns);
}

/* The current slice holds up nobody from now on, however long it goes on. */
static __always_inline void input_excuse_slice(struct worker *worker)
{
    worker->locked.current.excused_ns = 1ULL << 62;
}

__noinline int input_burst_stop(__u32 group_index, bool stays_runnable)
{
    struct group *group = group_at(group_index);

    if (!group)
        return 0;
    atomic_add(group->inputs[INPUT_BURST_STOPS], 1);
    atomic_add(group->inputs[INPUT_BURST_YIELDS], stays_runnable);
    return 0;
}

/* A length is the target's to say, and may be anything. */
static __always_inline void input_queue_length(struct worker *worker, __s64 length)
{
    if (length >> 24)
        return;
    atomic_add(worker->inputs[INPUT_QUEUE_REPORTS], 1);
    atomic_add(worker->inputs[INPUT_QUEUE_LENGTHS], length);
}

static __always_inline void input_fiber_scan_queued(struct target *target, struct group *group)
{
    if (group->queued_at_fiber_scan == target->news.fiber_scans)
        return;
    group->queued_at_fiber_scan = target->news.fiber_scans;
    atomic_add(group->inputs[INPUT_QUEUED_SCANS], 1);
}
