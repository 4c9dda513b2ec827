/* Gathering finding inputs about slices: long ones, blocked ones, and how they end. */
#pragma once

#include "bpf/core/account.h"

__noinline int input_add(__u32 group_index, __u64 input, __u64 value)
{
    struct group *group = group_at(group_index);

    if (!group || input >= GROUP_INPUTS)
        return 0;
    if (INPUT_IS_MAXIMUM(input))
        raise_maximum(&group->inputs[input], value);
    else
        atomic_add(group->inputs[input], value);
    return 0;
}

/* `is_counted` is the slice's own flag, so that it counts once however often it is met. */
static __always_inline void input_long_slice(__u32 group, __u64 held_ns, __u32 *is_counted)
{
    input_add(group, INPUT_HELD_MAX_NS, held_ns);
    if (atomic_swap_if(*is_counted, 0, 1))
        input_add(group, INPUT_LONG_SLICES, 1);
}

/* The current slice has had `held_ns` of CPU time that nothing excuses, so far or in all. */
static __always_inline void input_slice_held(struct target *target, struct worker *worker,
                                             __u32 group, __s64 held_ns)
{
    /* In a burst, samples count long slices if they can. */
    if (held_ns >= (__s64)target->settings.long_slice_ns &&
        (target->window.probing == PROBING_EXACT || !target->settings.is_readable))
        input_long_slice(group, held_ns, &worker->locked.current.is_long);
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
    if (held_ns >= target->settings.long_slice_ns)
        input_long_slice(group, held_ns, &slice->is_long);
}

/* The current slice holds up nobody from now on, however long it goes on. */
static __always_inline void input_excuse_slice(struct worker *worker)
{
    worker->locked.current.excused_ns = 1ULL << 62;
}

/* `length` comes from the target, so one that is negative or absurd is ignored. */
static __always_inline void input_queue_length(struct worker *worker, __s64 length)
{
    if (length >> 24)
        return;
    atomic_add(worker->inputs[INPUT_QUEUE_REPORTS], 1);
    atomic_add(worker->inputs[INPUT_QUEUE_LENGTHS], length);
}
