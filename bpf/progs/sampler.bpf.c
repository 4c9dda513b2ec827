/* Timer samples on each CPU: which fiber is running, and is it still in the same slice? */

#include <linux/bpf_perf_event.h>

#include "bpf/core/stacks.h"
#include "bpf/core/worker.h"
#include "bpf/progs/handover.h"

HANDOVER_MAP(samples);

ARRAY(last_sample_ns, BPF_MAP_TYPE_PERCPU_ARRAY, __u64, 1);

/* The time that a sample stands for. User space jitters the period, which restarts the timer. */
static __always_inline __u64 sample_weight_ns(__u64 period_ns)
{
    __u32 zero = 0;
    __u64 *last_ns = bpf_map_lookup_elem(&last_sample_ns, &zero);
    if (!last_ns)
        return period_ns;

    __u64 now_ns = bpf_ktime_get_ns();
    __u64 elapsed_ns = now_ns - *last_ns;
    *last_ns = now_ns;
    return elapsed_ns < 3 * period_ns ? elapsed_ns : period_ns;
}

static __always_inline void follow_slice(struct worker *worker, struct fiber *fiber, __u64 id,
                                         __u64 mark, __u64 weight_ns)
{
    if (id != worker->sampler.id || mark != worker->sampler.mark) {
        worker->sampler.id = id;
        worker->sampler.mark = mark;
        worker->sampler.times = 1;
        worker->sampler.run_ns = 0;
        account_count(worker, fiber->group, fiber->row, COUNT_SAMPLED_SLICES, 1);
        return;
    }
    if (++worker->sampler.times == 2)
        account_count(worker, fiber->group, fiber->row, COUNT_SPANNING_SLICES, 1);
    worker->sampler.run_ns += weight_ns;
    account_length(worker, fiber->group, fiber->row, false, worker->sampler.run_ns);
}

SEC("perf_event")
int sample(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct worker *worker = passes_process_filter(task) ? worker_of(task) : NULL;
    struct target *target = worker_target(worker);

    hand_over(ctx, &samples, target);

    __u64 weight_ns = sample_weight_ns(globals.timer_period_ns);
    if (!target || !load_acquire(target->settings.is_sampled))
        return 0;
    worker->counts[WORKER_SAMPLES]++;
    notice_new_code(target, task);

    struct fiber_snapshot snapshot = {0};
    runtime_current(target, NULL, thread_pointer(task), &snapshot);
    stacks_on_sample(ctx, target, worker, &snapshot, weight_ns);
    if (!snapshot.id) {
        worker->counts[WORKER_SAMPLED_SCHEDULER_NS] += weight_ns;
        worker->sampler.id = 0;
        return 0;
    }

    if (gc_is_stopped_by(target, worker))
        return 0;

    struct fiber spare;
    struct fiber *fiber = fiber_get(target, NULL, snapshot.id, snapshot.ref, true, &spare);
    struct worker_snapshot view = {.rests = task->nvcsw - worker->sched.sleeps_in_slices};
    runtime_inspect(target, NULL, thread_pointer(task), &view);
    worker->news.is_worker = true;
    account_count(worker, fiber->group, fiber->row, COUNT_SAMPLED_NS, weight_ns);
    if (view.mark == MARK_UNKNOWN) {
        view.mark = worker->sampler.mark + 1;
        if (snapshot.phase == PHASE_CPU)
            input_add(fiber->group, INPUT_UNMARKED_NS, weight_ns);
    }
    input_sample(target, worker, fiber->group,
                 snapshot.phase == PHASE_CPU && snapshot.id == worker->sampler.id &&
                     view.mark == worker->sampler.mark,
                 weight_ns);
    follow_slice(worker, fiber, snapshot.id, view.mark, weight_ns);
    return 0;
}
