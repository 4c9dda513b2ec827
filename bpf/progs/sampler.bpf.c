/* Timer samples on each CPU: which fiber is running, and which are queued behind it? */

#include <linux/bpf_perf_event.h>

#include "bpf/core/queues.h"
#include "bpf/core/sampled_slices.h"
#include "bpf/core/stacks.h"
#include "bpf/progs/handover.h"

HANDOVER_MAP(samples);

ARRAY(last_sample_ns, BPF_MAP_TYPE_PERCPU_ARRAY, __u64, 1);

/* The time that a sample stands for. User space jitters the period, which restarts the timer. */
static __always_inline __u64 sample_weight_ns(__u64 period_ns, __u64 now_ns)
{
    __u32 zero = 0;
    __u64 *last_ns = bpf_map_lookup_elem(&last_sample_ns, &zero);
    if (!last_ns)
        return period_ns;

    __u64 elapsed_ns = now_ns - *last_ns;
    *last_ns = now_ns;
    return elapsed_ns < 3 * period_ns ? elapsed_ns : period_ns;
}

/* No probe fires when a fiber enters a system or foreign call, so in exact mode samples tell
 * whether a long slice holds up others. The time since the last one goes as this one finds it. */
static __always_inline void judge_probed_slice(struct target *target, struct worker *worker,
                                               struct fiber_snapshot *snapshot)
{
    if (!target->settings.preempts || worker->locked.phase != PHASE_CPU || (worker->lock & 1))
        return;

    __u64 cpu_ns = worker->locked.current.cpu_ns + bpf_ktime_get_ns() - worker->locked.since_ns;
    if (snapshot->id && snapshot->phase != PHASE_CPU)
        input_excuse(worker, cpu_ns);
    else
        input_slice_held(target, worker, worker->locked.current.group,
                         cpu_ns - worker->locked.current.excused_ns);
}

__noinline int sample_fiber_here(struct target *target, struct worker *worker,
                                 struct fiber_snapshot *snapshot, __u64 weight_ns, __u64 queued_ns)
{
    if (!target || !worker || !snapshot)
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    struct fiber spare;
    struct fiber *fiber = fiber_get(target, NULL, snapshot->id, snapshot->ref, true, &spare);
    struct slice_sighting seen = {snapshot->id, .group = fiber->group, .row = fiber->row};
    struct worker_snapshot view = {.rests = task->nvcsw - worker->sched.sleeps_in_slices};

    runtime_inspect(target, NULL, thread_pointer(task), &view);
    worker->news.is_worker = true;
    if (queued_ns)
        account_sample(worker, seen.group, seen.row, COUNT_DELAY_NS, queued_ns);
    seen.mark = view.mark == MARK_UNKNOWN ? worker->sampler.mark + 1 : view.mark;
    if (view.mark == MARK_UNKNOWN && snapshot->phase == PHASE_CPU)
        input_add(seen.group, INPUT_UNMARKED_NS, weight_ns);
    sampled_slice_meet(target, worker, &seen, weight_ns);
    input_sample(target, worker, seen.group, snapshot->phase == PHASE_CPU, weight_ns);
    return 0;
}

SEC("perf_event")
int sample(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct worker *worker = passes_process_filter(task) ? worker_of(task) : NULL;
    struct target *target = worker_target(worker);

    hand_over(ctx, &samples, target);

    __u64 now_ns = bpf_ktime_get_ns(),
          weight_ns = sample_weight_ns(globals.timer_period_ns, now_ns);
    if (!target || !load_acquire(target->settings.is_sampled))
        return 0;
    worker->counts[WORKER_SAMPLES]++;
    notice_new_code(target, task);

    struct fiber_snapshot snapshot = {0};
    runtime_current(target, NULL, thread_pointer(task), &snapshot);
    stacks_on_sample(ctx, target, worker, &snapshot, weight_ns);

    __u64 queued_ns = queues_sample_here(target, worker, weight_ns);
    if (target->window.probing == PROBING_EXACT) {
        judge_probed_slice(target, worker, &snapshot);
        /* The probes know the fiber. They may be half-way through changing its entry. */
        if (queued_ns && worker->locked.current.id)
            account_sample(worker, worker->locked.current.group, worker->locked.current.row,
                           COUNT_DELAY_NS, queued_ns);
    } else if (!snapshot.id) {
        worker->counts[WORKER_SAMPLED_SCHEDULER_NS] += weight_ns;
        sampled_slice_end(target, worker);
    } else if (!gc_is_stopped_by(target, worker)) {
        sample_fiber_here(target, worker, &snapshot, weight_ns, queued_ns);
    }
    atomic_add(target->timings.sample_ns, bpf_ktime_get_ns() - now_ns);
    atomic_add(target->timings.samples, 1);
    return 0;
}
