/* When stacks are taken: at a sample, as a gap or a park begins, and on a visit. */
#pragma once

#include <bpf/bpf_tracing.h>

#include "bpf/ledger.h"
#include "bpf/stack_capture.h"
#include "bpf/sweep.h"

/* How many of a runtime's listed fibers one visit looks at. */
#define VISIT_FIBERS 48

static __always_inline void stacks_on_sample(void *ctx, struct target *target,
                                             struct worker *worker, struct sighting *sighting,
                                             __u64 weight_ns)
{
    if (!(stack_sources & STACKS_CPU) || !stack_is_wanted(sighting->id))
        return;

    struct stack_draft *draft =
        stack_begin(RECORD_SAMPLE, weight_ns, worker->tid, bpf_ktime_get_ns());
    if (draft) {
        stack_add_kernel(draft, ctx);
        stack_send_here(draft, target, sighting);
    }
}

/* Only while every event is seen, since a burst would miss the end of just the long parks. */
static __noinline void follow_park(struct target *target, struct worker *worker,
                                   struct event *event, __u64 now_ns)
{
    if (target->probing != PROBING_EXACT || event->kind > EVENT_READY ||
        !stack_is_wanted(event->id))
        return;

    struct fiber *fiber = fiber_find(target, event->id);
    __u32 phase = fiber ? state_phase(target, fiber->state) : PHASE_NONE;
    if (event->kind != EVENT_STOP) {
        if (phase != PHASE_QUEUED && phase != PHASE_NONE)
            stay_end(event->id, now_ns);
        return;
    }
    /* As in begin_wait, it may have been woken, or even picked up, before it stopped. */
    if (event->phase == PHASE_QUEUED || phase == STATE_WOKEN_EARLY ||
        (fiber && phase != PHASE_NONE && fiber->last_worker != worker->kernel_tid))
        return;

    struct sighting sighting = {.id = event->id, .ref = event->ref};
    struct stack_draft *draft = stack_begin(RECORD_PARK, 1, worker->tid, now_ns);
    if (!draft)
        return;
    if (worker->seat.id == event->id)
        sighting.ref = worker->seat.ref;
    draft->record.stay = event->id;
    draft->record.phase = event->phase;
    stack_send_here(draft, target, &sighting);
    meter_charge(target, worker, METER_PROBES, STACK_COST_NS, now_ns);
}

static __always_inline void stacks_on_event(struct target *target, struct worker *worker,
                                            struct event *event, __u64 now_ns)
{
    if (stack_sources & STACKS_PARKS)
        follow_park(target, worker, event, now_ns);
}

/*
 * A CPU that switches too often follows one gap in N, chosen at random, and weighs it N times.
 * Each visit takes over the gaps that are open, at a weight of 1, so long ones are never left to
 * chance. A worker's gap_watch is a serial number and one of these.
 */
enum gap_watch {
    GAP_UNSEEN,
    GAP_THINNED,
    GAP_FOLLOWED,
    GAP_NONE,
    GAP_SERIAL_STEP,
};

#define GAP_STATE(watch) ((watch) % GAP_SERIAL_STEP)
#define GAP_STAY(worker, watch) ((__u64)(worker)->kernel_tid << 32 | (watch) / GAP_SERIAL_STEP)
/* The hook takes two steps and a visit one, so that in a race they name different stays. */
#define GAP_NEXT(watch, steps) ((watch)-GAP_STATE(watch) + (steps)*GAP_SERIAL_STEP)

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct switch_rate);
} switch_rates SEC(".maps");

/* Returns the N of "one gap in N", or 0 if this is not the one. */
static __always_inline __u32 gap_thinning(__u64 now_ns)
{
    __u32 zero = 0;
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

    __u32 weight =
        1 + later(++rate->count, rate->last_count) / later(stack_settings.gaps_per_tick, 1);
    if (weight > 1 && bpf_get_prandom_u32() % weight)
        return 0;
    rate->stacks++;
    return weight;
}

/* Returns the next serial number. */
static __always_inline __u32 gap_close(struct worker *worker)
{
    __u32 old = __sync_lock_test_and_set(&worker->gap_watch,
                                         GAP_NEXT(ONCE(worker->gap_watch), 2) + GAP_NONE);

    if (GAP_STATE(old) == GAP_THINNED || GAP_STATE(old) == GAP_FOLLOWED)
        stay_end(GAP_STAY(worker, old), bpf_ktime_get_ns());
    return GAP_NEXT(old, 4);
}

static __always_inline bool is_wanted_gap(struct sighting *sighting, bool sleeps)
{
    return sighting->id && !(sleeps && sighting->phase == PHASE_SYSCALL) &&
           stack_is_wanted(sighting->id);
}

static __always_inline void gap_open(void *ctx, struct target *target, struct worker *worker,
                                     struct task_struct *task, bool sleeps)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u32 watch = gap_close(worker), weight = gap_thinning(now_ns);
    struct sighting sighting = {0};

    if (!weight) {
        ONCE(worker->gap_watch) = watch + GAP_UNSEEN;
        return;
    }
    runtime_current(target, NULL, thread_pointer(task), &sighting);
    if (!is_wanted_gap(&sighting, sleeps))
        return;

    struct stack_draft *draft =
        stack_begin(RECORD_GAP, (__u64)weight * stack_settings.gap_cycle, worker->tid, now_ns);
    if (!draft)
        return;
    draft->record.stay = GAP_STAY(worker, watch);
    stack_add_kernel(draft, ctx);
    if (stack_send_here(draft, target, &sighting))
        ONCE(worker->gap_watch) = watch + (weight > 1 ? GAP_THINNED : GAP_FOLLOWED);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(gap_stack_hook, bool preempt, struct task_struct *prev, struct task_struct *next,
             unsigned int prev_state)
{
    struct worker *worker = is_watched(next) ? worker_of(next) : NULL;

    if (worker)
        gap_close(worker);
    worker = is_watched(prev) ? worker_of(prev) : NULL;

    struct target *target = worker_target(worker);
    if (target && stack_settings.image)
        gap_open(ctx, target, worker, prev, !preempt && prev_state != TASK_RUNNING);
    return 0;
}

static __always_inline bool send_thread(struct stack_draft *draft, struct target *target,
                                        struct task_struct *task, struct sighting *sighting)
{
    if (stacks_have_kernel)
        stack_took_kernel(draft, bpf_get_task_stack(task, draft->words, 8 * STACK_KERNEL_MAX, 0));
    stack_add_thread(draft, target, task, task, sighting);
    return stack_send(draft);
}

static __always_inline void visit_gap(struct target *target, struct worker *worker,
                                      struct task_struct *task)
{
    __u32 seen = ONCE(worker->gap_watch), watch = GAP_NEXT(seen, 1);
    enum os_state os = os_state_now(task);
    struct sighting sighting = {0};

    if (!stack_settings.gap_cycle) {
        ONCE(worker->gap_watch) = watch + GAP_UNSEEN;
        return;
    }
    if (GAP_STATE(seen) >= GAP_FOLLOWED || os == OS_RUNNING)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    runtime_current(target, task, thread_pointer(task), &sighting);
    if (GAP_STATE(seen) == GAP_UNSEEN && !is_wanted_gap(&sighting, os == OS_SLEEPING)) {
        __sync_val_compare_and_swap(&worker->gap_watch, seen, watch + GAP_NONE);
        return;
    }

    struct stack_draft *draft =
        stack_begin(RECORD_GAP, stack_settings.gap_cycle, worker->tid, now_ns);
    if (!draft)
        return;
    draft->record.stay = GAP_STAY(worker, watch);
    if (!send_thread(draft, target, task, &sighting))
        return;
    /* If the thread has run meanwhile, the new stay ends with no length. */
    if (!atomic_swap_if(worker->gap_watch, seen, watch + GAP_FOLLOWED))
        stay_end(GAP_STAY(worker, watch), now_ns);
    else if (GAP_STATE(seen) == GAP_THINNED)
        stay_end(GAP_STAY(worker, seen), now_ns);
}

/* A fiber asleep in a call that its runtime is built for is parked, though it has a thread. */
static __always_inline void visit_sleeper(struct target *target, struct worker *worker,
                                          struct task_struct *task)
{
    struct sighting sighting = {0};

    if (os_state_now(task) != OS_SLEEPING)
        return;
    runtime_current(target, task, thread_pointer(task), &sighting);
    if (!sighting.id || sighting.phase != PHASE_SYSCALL || !stack_is_wanted(sighting.id))
        return;

    struct stack_draft *draft =
        stack_begin(RECORD_SAMPLE, stack_settings.elapsed_ns, worker->tid, bpf_ktime_get_ns());
    if (draft) {
        draft->record.phase = PHASE_SYSCALL;
        send_thread(draft, target, task, &sighting);
    }
}

struct list_visit {
    struct target *target;
    struct task_struct *task;
    __u64 list, length, count;
};

/* One fiber stands for its stretch of the list, and for the time since the last visit. */
static long visit_listed(__u32 step, struct list_visit *visit)
{
    struct target *target = visit->target;
    reader_t reader = visit->task;
    __u64 first = step * visit->length / visit->count;
    __u64 fibers = (step + 1) * visit->length / visit->count - first;
    __u64 index = first + bpf_get_prandom_u32() % fibers;
    struct sighting sighting = {0}, again = {0};

    runtime_listed(target, reader, visit->list, index, &sighting);
    if (!sighting.id || sighting.phase == PHASE_QUEUED || !stack_is_wanted(sighting.id))
        return 0;

    struct stack_draft *draft =
        stack_begin(RECORD_SAMPLE, fibers * stack_settings.elapsed_ns, 0, bpf_ktime_get_ns());
    if (!draft)
        return 0;
    struct stack_registers *before = &draft->record.resting, after = {0};
    draft->record.phase = sighting.phase;
    stack_add_resting(draft, target, reader, 0, sighting.ref);
    runtime_listed(target, reader, visit->list, index, &again);
    runtime_resting(target, reader, 0, sighting.ref, &after);
    draft->record.is_unsteady = again.id != sighting.id || after.sp != before->sp;
    stack_add_tags(draft, target, reader, &sighting);
    stack_send(draft);
    return 0;
}

SEC("iter.s/task")
int stack_visit(struct bpf_iter__task *ctx)
{
    struct list_visit visit = {.target = target_at(visited_target), .task = ctx->task};
    struct target *target = visit.target;
    struct task_struct *task = visit.task;

    if (!task || !target || target->ended_ns)
        return 0;

    struct worker *worker = worker_enrol(target, task);
    if (worker && stack_sources & STACKS_GAPS)
        visit_gap(target, worker, task);
    if (!(stack_sources & STACKS_PARKS))
        return 0;
    if (worker)
        visit_sleeper(target, worker, task);
    if (stack_settings.has_seen_list)
        return 0;

    visit.length = runtime_list(target, task, &visit.list);
    visit.count = visit.length < VISIT_FIBERS ? visit.length : VISIT_FIBERS;
    stack_settings.has_seen_list = visit.length > 0;
    bpf_loop(visit.count, visit_listed, &visit, 0);
    return 0;
}
