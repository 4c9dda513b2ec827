/* Threads that start and end, and processes that exec or exit. */

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_tracing.h>

#include "bpf/core/state_machine.h"
#include "bpf/core/token_bucket.h"
#include "bpf/core/unseen.h"
#include "bpf/progs/descendants.h"
#include "bpf/progs/handover.h"

HANDOVER_MAP(exit_hooks);

static __always_inline void end_target(struct target *target, __u64 now_ns)
{
    stop_probing(target, now_ns);
    store_release(target->news.ended_ns, now_ns);
    ring_doorbell(target);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(fork_hook, struct task_struct *parent, struct task_struct *child)
{
    struct target *target = target_of(child);
    struct worker *worker = target ? worker_enrol(target, child) : NULL;

    if (child->tgid != parent->tgid)
        descendant_forks(parent, child);
    else if (!target || !target->settings.is_measured)
        descendant_starts_thread(parent);

    if (worker) {
        worker->sched.os = OS_WORD(target, OS_RUNNABLE);
        worker->sched.os_since_ns = bpf_ktime_get_ns();
        worker->is_unsure = false;
        if (target->settings.announces_threads)
            ring_doorbell(target);
    } else if (target) { /* with no record, no sample counts it */
        atomic_add(target->news.lost, 1);
    } else if (!target && child->mm != parent->mm && (target = target_of(parent))) {
        bool is_news = !target->news.has_forked;

        target->news.has_forked = true;
        /* The daemon visits a quiet target too seldom to find this out in time. */
        if (is_news && load_options.has_unrelated_targets)
            ring_doorbell(target);
    }
    return 0;
}

/* Older kernels take a thread's memory away before they tell of its exit. */
static __always_inline void take_last_counts(struct target *target, struct worker *worker,
                                             struct task_struct *task)
{
    struct worker_snapshot view = {0};

    if (target->settings.runtime)
        runtime_inspect(target, NULL, thread_pointer(task), &view);
    if (!worker_take_own_counts(worker, &view) && worker->counts[WORKER_OWN_SLICES] &&
        target->settings.is_sampled)
        atomic_add(target->news.lost, 1);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(exit_hook, struct task_struct *task)
{
    bool is_last = task->signal->live.counter == 0;

    if (is_last)
        descendant_exits(task);

    struct target *target = target_of(task);
    hand_over(ctx, &exit_hooks, target);
    if (!target)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    struct worker *worker = worker_of(task);
    if (worker && worker->target == target->index) {
        bpf_task_storage_delete(&worker_by_task, task);
        bpf_probe_read_kernel(worker->news.name, sizeof worker->news.name, task->comm);
        take_last_counts(target, worker, task);
        if (HAS_ADAPTER && worker_lock(target, worker)) {
            __u64 end_ns = followed_until(target, now_ns);

            if (has_run_unseen(target, worker, task))
                worker_end_unseen_gap(target, worker, task_runtime_ns(task));
            if (worker->locked.current.id)
                end_slice(target, worker, end_ns);
            worker_set_phase(worker, PHASE_NONE, end_ns);
            worker_unlock(target, worker);
        }
        store_release(worker->news.has_exited, true);
    }
    if (is_last)
        end_target(target, now_ns);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(exec_hook, struct task_struct *task)
{
    struct target *target = target_of(task);

    descendant_execs(task, target);
    if (!target)
        return 0;
    target->news.has_execed = true;
    hold(task, target->settings.holds, 1);
    end_target(target, bpf_ktime_get_ns());
    return 0;
}

/* On the function that a dynamic loader calls, for debuggers, whenever it has mapped libraries. */
SEC("uprobe")
int ldso_hook(struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct target *target = target_of(task);

    if (!target)
        return 0;

    bool is_news = !target->news.has_new_code;
    target->news.has_new_code = true;
    if (bpf_ktime_get_ns() >= target->settings.rescan_at_ns)
        is_news |= hold(task, target->settings.holds, 1);
    if (is_news)
        ring_doorbell(target);
    return 0;
}
