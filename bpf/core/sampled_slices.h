/* The slices that samples meet: how many there are, and the lengths of those met more than once. */
#pragma once

#include "bpf/core/worker.h"

/* What the nth sample of one stretch adds to the variance. A stretch that is met once could have
 * any length up to two periods, but one that is met again is known to within a period. */
static __always_inline __u64 spanning_square(__u32 times, __u64 weight_ns)
{
    __u64 square = sample_square(weight_ns);

    return times == 1 ? square : times == 2 ? -(square - square / 4) : 0;
}

__noinline int sampled_slice_end(struct target *target, struct worker *worker)
{
    if (!target || !worker || !worker->sampler.id)
        return 0;

    struct worker_sampler *slice = &worker->sampler;
    if (slice->is_spanning && target->window.probing != PROBING_EXACT)
        account_histogram(worker, slice->group, HISTOGRAM_LONG_SLICE,
                          slice->run_ns + slice->first_ns, 1);
    slice->id = 0;
    return 0;
}

/* Meets the current slice at a sample or, with a `weight_ns` of 0, as it blocks. */
__noinline int sampled_slice_meet(struct target *target, struct worker *worker,
                                  struct slice_sighting *seen, __u64 weight_ns)
{
    if (!target || !worker || !seen)
        return 0;

    struct worker_sampler *slice = &worker->sampler;
    if (seen->id != slice->id || seen->mark != slice->mark) {
        sampled_slice_end(target, worker);
        *slice = (struct worker_sampler){seen->id, seen->mark, .group = seen->group};
        account_count(worker, seen->group, seen->row, COUNT_SAMPLED_SLICES, 1);
    }
    if (weight_ns) {
        account_count(worker, seen->group, seen->row, COUNT_CPU_NS, weight_ns);
        account_count(worker, seen->group, seen->row, COUNT_CPU_SQUARES,
                      spanning_square(++slice->times, weight_ns));
        if (slice->times == 1)
            slice->first_ns = weight_ns;
        else
            slice->run_ns += weight_ns;
    }
    if (weight_ns && slice->times == 1)
        return 0;
    if (!slice->is_spanning)
        account_count(worker, seen->group, seen->row, COUNT_SPANNING_SLICES, 1);
    slice->is_spanning = true;
    if (target->window.probing != PROBING_EXACT)
        account_length(worker, seen->group, seen->row, false, slice->run_ns);
    return 0;
}

/* The thread that we are running on goes to sleep in a slice. Samples would miss most slices that
 * only block, but while the hooks are constant they meet every one. */
__noinline int sampled_slice_block(struct target *target, struct worker *worker)
{
    if (!target || !worker || target->window.probing == PROBING_EXACT ||
        !target->token_bucket.meters[COST_SWITCHES].is_constant || worker->locked.is_in_syscall ||
        worker->locked.is_paused || worker->locked.is_in_runtime)
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    struct current_fiber *current = &worker->locked.current;
    struct worker_snapshot view = {.rests = task->nvcsw - worker->sched.sleeps_in_slices};

    runtime_inspect(target, NULL, thread_pointer(task), &view);
    if (view.mark == MARK_UNKNOWN)
        return 0;
    current->is_met = true;
    return sampled_slice_meet(
        target, worker,
        &(struct slice_sighting){current->id, view.mark, current->group, current->row}, 0);
}
