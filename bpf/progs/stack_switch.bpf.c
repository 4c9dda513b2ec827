/* The stacks of gaps, taken as a thread leaves its CPU. */

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_tracing.h>

#include "bpf/progs/stack_gaps.h"

ARRAY(switch_rates, BPF_MAP_TYPE_PERCPU_ARRAY, struct switch_rate, 1);

/* Returns the N of "one gap in N", or 0 if this is not the one. */
static __always_inline __u32 gap_thinning(__u64 now_ns)
{
    __u32 zero = 0, units = stack_cost_units();
    __u64 tick = now_ns / GAP_TICK_NS;
    struct switch_rate *rate = bpf_map_lookup_elem(&switch_rates, &zero);

    if (!rate)
        return 1;
    if (rate->tick != tick) {
        rate->last_count = rate->tick + 1 == tick ? rate->count : 0;
        rate->count = 0;
        rate->tick = tick;
    }
    rate->switches++;

    rate->count += units;

    __u32 weight =
        1 + later(rate->count, rate->last_count) / later(globals.stack_settings.gaps_per_tick, 1);
    if (weight > 1 && bpf_get_prandom_u32() % weight)
        return 0;
    rate->stacks += units;
    return weight;
}

/* Returns the next serial number. */
static __always_inline __u32 gap_close(struct worker *worker, struct task_struct *task)
{
    __u32 old = __sync_lock_test_and_set(&worker->gap_stack.state,
                                         GAP_NEXT(ONCE(worker->gap_stack.state), 2) + GAP_NONE);

    if (gap_has_stay(old))
        stay_end(GAP_STAY(worker, old), gap_end_ns(worker, task));
    return GAP_NEXT(old, 4);
}

static __always_inline void gap_open(void *ctx, struct target *target, struct worker *worker,
                                     struct task_struct *task, bool sleeps)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u32 gap_state = gap_close(worker, task), weight = gap_thinning(now_ns);
    struct fiber_snapshot snapshot = {0};

    worker->gap_stack.runtime_ns = task_runtime_ns(task);
    if (!weight) {
        ONCE(worker->gap_stack.state) = gap_state + GAP_UNSEEN;
        return;
    }
    runtime_current(target, NULL, thread_pointer(task), &snapshot);
    if (!is_wanted_gap(&snapshot, sleeps))
        return;

    struct stack_draft *draft = stack_begin(
        RECORD_GAP, (__u64)weight * globals.stack_settings.gap_cycle, worker->tid, now_ns);
    if (!draft)
        return;
    draft->record.stay = GAP_STAY(worker, gap_state);
    stack_add_kernel(draft, ctx);
    if (stack_send_here(draft, target, &snapshot))
        ONCE(worker->gap_stack.state) = gap_state + (weight > 1 ? GAP_THINNED : GAP_FOLLOWED);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(gap_stack_hook, bool preempt, struct task_struct *prev, struct task_struct *next,
             unsigned int prev_state)
{
    struct worker *worker = passes_process_filter(next) ? worker_of(next) : NULL;

    if (worker)
        gap_close(worker, next);
    worker = passes_process_filter(prev) ? worker_of(prev) : NULL;

    struct target *target = worker_target(worker);
    if (target && globals.stack_settings.image)
        gap_open(ctx, target, worker, prev, goes_to_sleep(prev, preempt, prev_state));
    return 0;
}
