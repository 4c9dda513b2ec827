/*
 * A sample of the workers that are off their CPUs, where no timer meets them: what is queued for
 * them, and which fibers they sleep in.
 */

#include "bpf/core/queues.h"
#include "bpf/core/sampled_slices.h"

/* Sleeps are sampled only while the scheduler hooks cannot time them all. */
static __always_inline void sample_sleep(struct worker *worker, struct fiber *fiber, __u32 phase,
                                         bool goes_on, __u64 weight_ns)
{
    __u32 counter = phase == PHASE_SYSCALL ? COUNT_SYSCALL_NS : COUNT_BLOCKED_NS;

    account_count(worker, fiber->group, fiber->row, counter, weight_ns);
    worker->offcpu.times = goes_on ? worker->offcpu.times + 1 : 1;
    worker->offcpu.asleep_ns = goes_on ? worker->offcpu.asleep_ns + weight_ns : 0;
    account_count(worker, fiber->group, fiber->row, counter + 1,
                  spanning_square(worker->offcpu.times, weight_ns));
    if (phase != PHASE_SYSCALL) {
        account_length(worker, fiber->group, fiber->row, true, worker->offcpu.asleep_ns);
        account_length(worker, fiber->group, fiber->row, false, worker->offcpu.asleep_ns);
        input_add(fiber->group, INPUT_BLOCK_MAX_NS, worker->offcpu.asleep_ns);
    }
}

SEC("iter.s/task")
int offcpu_scan(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct worker *worker = task ? worker_of(task) : NULL;
    struct target *target = worker_target(worker);
    if (!target)
        return 0;

    __u32 os = os_state_now(task);
    bool has_run = task_runtime_ns(task) != worker->offcpu.runtime_ns;
    if (os == OS_RUNNING || (os == OS_RUNNABLE && is_displaced_by_current(task)) ||
        (os == OS_SLEEPING && !has_run && worker->offcpu.is_idle))
        return 0;

    __u64 weight_ns = target->settings.offcpu_weight_ns;
    struct fiber_snapshot snapshot = {0};
    worker->offcpu.runtime_ns = task_runtime_ns(task);
    runtime_current(target, task, thread_pointer(task), &snapshot);

    __u64 queued_ns = queues_sample(target, worker, task, weight_ns, !has_run);
    if (queued_ns)
        target->news.has_offcpu_queue = true;
    worker->offcpu.is_idle = !snapshot.id && !worker->queues.passes[1].number;
    if (!snapshot.id) {
        if (os == OS_SLEEPING)
            sampled_slice_end(target, worker);
        return 0;
    }

    /* While probes follow every fiber, one that has just ended must not be entered again. */
    struct fiber spare;
    struct fiber *fiber = target->window.probing == PROBING_EXACT
                              ? fiber_find(target, snapshot.id)
                              : fiber_get(target, task, snapshot.id, snapshot.ref, true, &spare);
    if (!fiber)
        return 0;
    worker->news.is_worker = true;
    account_count(worker, fiber->group, fiber->row, COUNT_DELAY_NS, queued_ns);
    account_count(worker, fiber->group, fiber->row, COUNT_DELAY_SQUARES,
                  sample_square(has_run ? queued_ns : queued_ns / 4));
    if (os == OS_SLEEPING && !target->token_bucket.meters[COST_SWITCHES].is_constant &&
        snapshot.phase != SNAPSHOT_PAUSED && !target->gc.since_ns[GC_PAUSE])
        sample_sleep(worker, fiber, snapshot.phase, !has_run, weight_ns);
    return 0;
}
