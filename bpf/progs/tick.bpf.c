/*
 * No probe fires when a fiber enters a system or foreign call, and exact mode takes no samples. The
 * kernel's tick interrupts a long slice anyway, so that is when we look.
 */

#include "bpf/core/worker.h"
#include "bpf/progs/handover.h"

#define LOOK_AFTER_NS 1000000

HANDOVER_MAP(tick_hooks);

SEC("tp_btf/hrtimer_expire_entry")
int tick_hook(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct worker *worker = passes_process_filter(task) ? worker_of(task) : NULL;
    struct target *target = worker_target(worker);

    hand_over(ctx, &tick_hooks, target);
    if (!target || !target->settings.preempts || worker->locked.phase != PHASE_CPU ||
        (worker->lock & 1))
        return 0;

    __u64 cpu_ns = worker->locked.current.cpu_ns + bpf_ktime_get_ns() - worker->locked.since_ns;
    if (cpu_ns - worker->locked.current.excused_ns < LOOK_AFTER_NS)
        return 0;

    struct fiber_snapshot snapshot = {0};
    runtime_current(target, NULL, thread_pointer(task), &snapshot);
    /* The time since the last tick goes as this one finds it, be it a hypervisor's long pause. */
    if (snapshot.id && snapshot.phase != PHASE_CPU)
        input_excuse(worker, cpu_ns);
    else
        input_slice_held(target, worker, worker->locked.current.group,
                         cpu_ns - worker->locked.current.excused_ns);
    return 0;
}
