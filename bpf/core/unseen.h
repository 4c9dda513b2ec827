/*
 * A kernel may skip our hook at a switch, as some do after threads that they shield from tracing.
 * The gap that such a switch ends is closed when the thread is next met, as of the time that the
 * scheduler's sum of its CPU time points back to.
 */
#pragma once

#include "bpf/core/worker.h"

static __always_inline bool is_recorded_off_cpu(struct target *target, __u32 os)
{
    return OS_STATE(os) != OS_RUNNING && target->gaps.are_followed && OS_IS_CURRENT(target, os);
}

static __always_inline bool has_run_unseen(struct target *target, struct worker *worker,
                                           struct task_struct *task)
{
    return is_recorded_off_cpu(target, ONCE(worker->sched.os)) &&
           task_runtime_ns(task) > worker->sched.left_runtime_ns;
}

/* Under the lock, for a thread that has been back on a CPU. `runtime_ns` is the scheduler's sum. */
__noinline int worker_end_unseen_gap(struct target *target, struct worker *worker, __u64 runtime_ns)
{
    if (!target || !worker)
        return 0;

    __u32 os = ONCE(worker->sched.os);
    __u64 back_ns = running_since_ns(runtime_ns, worker->sched.left_runtime_ns);
    if (!is_recorded_off_cpu(target, os) ||
        !atomic_swap_if(worker->sched.os, os, OS_WORD(target, OS_RUNNING)))
        return 0;

    /* What a poll has reported cannot be taken back. */
    back_ns = later(back_ns, later(worker->sched.os_since_ns, target->settings.polled_ns));
    worker->sched.os_since_ns = back_ns;
    if (worker->sched.missed_from_ns && is_following(target, worker))
        worker_update_phase(target, worker, worker->sched.missed_os, worker->sched.missed_from_ns);
    worker->sched.missed_from_ns = 0;
    worker_update_phase(target, worker, OS_RUNNING, back_ns);
    return 0;
}

/* For a thread that may be on another CPU. */
static __always_inline void worker_check_unseen_gap(struct target *target, struct worker *worker,
                                                    struct task_struct *task)
{
    __u32 seen = load_acquire(worker->lock);

    if (has_run_unseen(target, worker, task) && worker_lock_at(target, worker, seen)) {
        worker_end_unseen_gap(target, worker, task_runtime_ns(task));
        worker_unlock(target, worker);
    }
}
