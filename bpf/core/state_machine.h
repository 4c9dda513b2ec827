/* The one fiber state machine. It knows no runtime: adapters hand it events. */
#pragma once

#include "bpf/core/event.h"
#include "bpf/core/stacks.h"
#include "bpf/core/worker.h"

static __always_inline struct fiber *fiber_of_event(struct target *target, struct worker *worker,
                                                    struct event *event, bool runs)
{
    return fiber_get(target, NULL, event->id, event->ref, runs, &worker->locked.spare);
}

/* For a burst's slice with CPU time c, less the probes', and a sampling period p: the chance that
 * samples miss it is max(p - c, 0) / p, and that they meet it once max(p - |p - c|, 0) / p. */
static __always_inline void weigh_burst_slice(struct target *target, struct worker *worker)
{
    struct current_fiber *current = &worker->locked.current;
    __u64 period_ns = target->settings.sample_period_ns;
    __u64 probe_ns = current->probe_ns;

    if (probe_ns > current->cpu_ns - current->cpu_ns / 16)
        probe_ns = current->cpu_ns - current->cpu_ns / 16;
    __u64 cpu_ns = current->cpu_ns - probe_ns;

    /* A long slice is less likely to fit in a burst, so it stands for more of its kind. */
    __u64 burst_ns = later(target->settings.burst_ns, 4);
    __u64 room_ns = burst_ns > current->run_ns ? burst_ns - current->run_ns : 0;
    __u64 weight = BURST_SLICE_WEIGHT * burst_ns / later(room_ns, burst_ns / 4);

    __u64 never_ns = cpu_ns < period_ns ? period_ns - cpu_ns : 0;
    __u64 once_ns = cpu_ns < period_ns       ? cpu_ns
                    : cpu_ns < 2 * period_ns ? 2 * period_ns - cpu_ns
                                             : 0;

    current->run_ns -= probe_ns;
    if (!target->settings.is_readable) {
        account_histogram(worker, current->group, HISTOGRAM_SLICE, current->run_ns, weight);
    } else if (!current->is_met) {
        account_count(worker, current->group, current->row, COUNT_MET_NEVER, weight * never_ns);
        account_count(worker, current->group, current->row, COUNT_MET_ONCE, weight * once_ns);
        account_count(worker, current->group, current->row, COUNT_PROBE_NS, weight * probe_ns);
        /* Those that samples meet twice are in their histogram. */
        account_histogram(worker, current->group, HISTOGRAM_SLICE, current->run_ns,
                          (weight * (never_ns + once_ns) + period_ns / 2) / (period_ns ?: 1));
    }
}

__noinline int end_slice(struct target *target, struct worker *worker, __u64 now_ns)
{
    if (!target || !worker)
        return 0;

    struct current_fiber *current = &worker->locked.current;
    worker_set_phase(worker, PHASE_NONE, now_ns);
    if (trace_sections)
        trace_stop(worker, NULL, now_ns);
    if (current->is_whole && target->window.probing == PROBING_BURST)
        weigh_burst_slice(target, worker);
    else if (current->is_whole)
        account_histogram(worker, current->group, HISTOGRAM_SLICE, current->run_ns, 1);
    account_length(worker, current->group, current->row, false, current->run_ns);
    input_slice_held(target, worker, current->group, current->cpu_ns - current->excused_ns);
    current->id = 0;
    return 0;
}

/* The fiber has left this worker, and waits. */
__noinline int begin_wait(struct target *target, struct worker *worker, struct fiber *fiber,
                          __u32 phase, __u64 now_ns)
{
    if (!target || !worker || !fiber)
        return 0;

    UNROLLED
    for (int attempt = 0; attempt < 2; attempt++) {
        __u64 old = ONCE(fiber->state);
        __u32 old_phase = state_phase(target, old);

        /* A runtime may tell of a stop only after another worker has picked the fiber up. */
        if (old_phase != PHASE_NONE && fiber->last_worker != worker->kernel_tid)
            break;
        if (fiber_move(target, fiber, old, old_phase == STATE_WOKEN_EARLY ? PHASE_QUEUED : phase,
                       now_ns))
            break;
    }
    return 0;
}

/* Takes the current fiber off the worker, though no event has said that it stopped. */
static __always_inline void evict_current(struct target *target, struct worker *worker,
                                          bool suspends, __u64 now_ns)
{
    struct current_fiber *current = &worker->locked.current;
    struct fiber *fiber = fiber_find(target, current->id);
    __u64 depth = worker->locked.depth;

    barrier_var(depth);
    if (suspends && depth < NESTING_MAX) {
        worker_set_phase(worker, PHASE_NONE, now_ns);
        account_length(worker, current->group, current->row, false, current->run_ns);
        worker->locked.outer[depth] = *current;
        worker->locked.depth = depth + 1;
    } else {
        if (suspends)
            atomic_add(target->news.lost, 1);
        end_slice(target, worker, now_ns);
    }
    begin_wait(target, worker, fiber, PHASE_OTHER, now_ns);
}

__noinline int on_run(struct target *target, struct worker *worker, struct event *event,
                      __u64 now_ns)
{
    if (!target || !worker || !event)
        return 0;
    if (worker->locked.current.id)
        evict_current(target, worker, event->kind == EVENT_NEST, now_ns);

    struct fiber *fiber = fiber_of_event(target, worker, event, true);
    __u64 old = fiber_force(target, fiber, STATE_ON_WORKER, now_ns);
    __u32 last_worker = fiber->last_worker;
    __u64 carried_ns = fiber->carried_ns;
    __s64 queued_ns = state_phase(target, old) == PHASE_QUEUED
                          ? (__s64)(later(now_ns, STATE_SINCE(old)) - STATE_SINCE(old))
                          : -1;

    if (!fiber->row && !last_worker && fiber != &worker->locked.spare) {
        fiber->row = take_row(target, event->id, event->ref, fiber->group, 0);
        if (fiber->row)
            atomic_add(target->news.unlisted_fibers, -1);
    }

    worker_set_phase(worker, PHASE_NONE, now_ns);
    worker_set_current(worker, fiber, event->id, event->ref);
    worker->locked.current.is_whole = !carried_ns || target->window.probing == PROBING_EXACT;
    worker->locked.current.run_ns = carried_ns;
    fiber->carried_ns = 0;
    if (trace_sections)
        trace_run(worker, carried_ns > 0, queued_ns, now_ns);
    worker_set_phase(worker, PHASE_CPU, now_ns);

    if (!carried_ns)
        account_count(worker, fiber->group, fiber->row, COUNT_SLICES, 1);
    if (queued_ns >= 0)
        worker->account.phase_clocks[PHASE_QUEUED] += queued_ns << PHASE_CLOCK_SHIFT;
    /* A burst sees both ends of short waits alone. The runtime's own sample has no such bias. */
    if (event->other && target->window.probing == PROBING_BURST)
        queued_ns = (__s64)event->other;
    if (queued_ns >= 0)
        account_histogram(worker, fiber->group, HISTOGRAM_QUEUED, queued_ns, 1);
    if (!last_worker || last_worker == WORKER_FORGOTTEN)
        return 0;
    if (target->window.probing == PROBING_BURST)
        account_count(worker, fiber->group, fiber->row, COUNT_RETURNS, 1);
    if (last_worker != worker->kernel_tid)
        account_count(worker, fiber->group, fiber->row, COUNT_MIGRATIONS, 1);
    return 0;
}

static __always_inline void resume_outer(struct target *target, struct worker *worker, __u64 now_ns)
{
    __u64 depth = worker->locked.depth - 1;

    barrier_var(depth);
    if (depth >= NESTING_MAX)
        return;
    worker->locked.current = worker->locked.outer[depth];
    worker->locked.depth = depth;

    struct fiber *fiber = fiber_find(target, worker->locked.current.id);
    if (!fiber)
        return;
    bool is_woken = state_phase(target, fiber->state) == PHASE_QUEUED;
    fiber_force(target, fiber, is_woken ? STATE_WOKEN_EARLY : STATE_ON_WORKER, now_ns);
}

/* A stop is this worker's first probe, so the fiber has been on it since the window opened. */
__noinline int adopt_stopping(struct target *target, struct worker *worker, struct fiber *fiber,
                              struct event *event)
{
    if (!target || !worker || !fiber || !event)
        return 0;

    struct fiber_snapshot snapshot = {event->id, event->ref, .phase = PHASE_CPU};
    worker_adopt(target, worker, fiber, &snapshot, unchanged_since(target, worker));
    return worker_set_phase(worker, PHASE_CPU, unchanged_since(target, worker));
}

__noinline int on_stop(struct target *target, struct worker *worker, struct event *event,
                       __u64 now_ns)
{
    if (!target || !worker || !event)
        return 0;

    struct current_fiber *current = &worker->locked.current;
    if (current->id && current->id != event->id)
        evict_current(target, worker, false, now_ns);

    struct fiber *fiber =
        current->id ? fiber_find(target, event->id) : fiber_of_event(target, worker, event, false);
    if (!current->id && worker->locked.phase == PHASE_NONE)
        adopt_stopping(target, worker, fiber, event);

    if (trace_sections)
        trace_stop(worker, event, now_ns);
    if (!current->id && fiber)
        fiber->last_worker = worker->kernel_tid;
    if (current->id && target->window.probing == PROBING_BURST) {
        input_add(current->group, INPUT_BURST_STOPS, 1);
        if (event->kind == EVENT_STOP && event->phase == PHASE_QUEUED)
            input_add(current->group, INPUT_BURST_REQUEUES, 1);
    }
    if (event->kind == EVENT_EXIT)
        atomic_add(worker->inputs[INPUT_EXITS], 1);
    if (current->id && event->is_preemption)
        account_count(worker, current->group, current->row, COUNT_PREEMPTIONS, 1);
    if (current->id && event->kind == EVENT_PAUSE && fiber) {
        worker_set_phase(worker, PHASE_NONE, now_ns);
        account_length(worker, current->group, current->row, false, current->run_ns);
        input_slice_held(target, worker, current->group, current->cpu_ns - current->excused_ns);
        fiber->carried_ns = later(current->run_ns, 1);
        current->id = 0;
    } else if (current->id) {
        end_slice(target, worker, now_ns);
    }

    if (event->kind != EVENT_EXIT) {
        begin_wait(target, worker, fiber, event->phase, now_ns);
    } else if (fiber) {
        /* A fiber that never got a name goes to the unnamed group. */
        if (!fiber->group)
            fiber_set_group(fiber, read_group_here(target, 0, 0));
        fiber_end(target, event->id, true, now_ns);
    }
    resume_outer(target, worker, now_ns);
    worker->news.is_worker = true;
    worker_update_phase(target, worker, OS_RUNNING, now_ns);
    return 0;
}

/* False if the fiber's worker changed its state at the same moment. */
static __always_inline bool try_wake(struct target *target, struct fiber *fiber, __u32 phase,
                                     __u64 now_ns)
{
    __u64 old = ONCE(fiber->state);
    __u32 old_phase = state_phase(target, old);

    return old_phase == PHASE_QUEUED || old_phase == STATE_WOKEN_EARLY ||
           fiber_move(target, fiber, old, old_phase == STATE_ON_WORKER ? STATE_WOKEN_EARLY : phase,
                      now_ns);
}

/* As try_wake, for a spawn. Undoes any wait that the fiber scan backdated to before the spawn. */
__noinline int try_begin_life(struct target *target, struct fiber *fiber, __u32 phase, __u64 now_ns)
{
    if (!target || !fiber)
        return true;

    __u64 old = ONCE(fiber->state), polled_ns = backdate_limit_ns(target);
    __u32 old_phase = state_phase(target, old);

    if (old_phase == PHASE_NONE)
        return fiber_move(target, fiber, old, phase, now_ns);
    if (PHASE_IS_WAIT(old_phase) && STATE_SINCE(old) <= polled_ns)
        fiber_move(target, fiber, old, PHASE_NONE, polled_ns);
    return try_wake(target, fiber, phase, now_ns);
}

/* Did the fiber scan find a new fiber in the runtime's list before its spawn probe fired? */
static __always_inline bool is_only_listed(struct target *target, __u64 id)
{
    struct fiber *fiber = target->fiber_scan.is_seeding ? fiber_find(target, id) : NULL;

    return fiber && !fiber->last_worker &&
           (!fiber->state || state_phase(target, fiber->state) != PHASE_NONE);
}

/* Where ids are reused, an id that no probe has followed may be another fiber's by now. */
static __always_inline bool is_id_ambiguous(struct target *target, __u64 id)
{
    if (!target->news.has_reused_id || target->window.probing == PROBING_EXACT)
        return false;

    struct fiber *fiber = fiber_find(target, id);
    return fiber ? fiber_is_outdated(target, fiber) : !target->window.probing;
}

/* The events that concern a fiber which is not on this worker. */
__noinline int on_waiting_fiber(struct target *target, struct worker *worker, struct event *event,
                                __u64 now_ns)
{
    if (!target || !worker || !event)
        return 0;
    if (event->kind == EVENT_SPAWN) {
        atomic_add(worker->inputs[INPUT_SPAWNS], 1);
        /* An id that is spawned again belongs to a fiber whose end went unseen. */
        if (!is_only_listed(target, event->id))
            fiber_end(target, event->id, true, now_ns);
    }

    if (event->kind == EVENT_STEAL && !event->ref && is_id_ambiguous(target, event->id)) {
        worker->news.is_worker = true;
        return account_count(worker, read_group_here(target, 0, 0), 0, COUNT_STEALS, 1);
    }

    struct fiber *fiber = fiber_of_event(target, worker, event, false);
    if (trace_sections && target->window.probing)
        trace_waiting(worker, event, fiber->group, now_ns);
    if (event->kind == EVENT_STEAL) {
        worker->news.is_worker = true;
        account_count(worker, fiber->group, fiber->row, COUNT_STEALS, 1);
        if (!fiber->group)
            fiber->early_steals++;
        return 0;
    }

    if (fiber == &worker->locked.spare)
        return 0;
    if (event->kind == EVENT_SPAWN) {
        if (!try_begin_life(target, fiber, event->phase, now_ns))
            try_begin_life(target, fiber, event->phase, now_ns);
    } else if (!try_wake(target, fiber, PHASE_QUEUED, now_ns)) {
        try_wake(target, fiber, PHASE_QUEUED, now_ns);
    }
    return 0;
}

static __always_inline void on_regroup(struct target *target, struct worker *worker, __u64 ref,
                                       __u64 now_ns)
{
    struct fiber *fiber = fiber_find(target, worker->locked.current.id);
    __u32 group = read_group_here(target, ref, 0);

    worker_set_phase(worker, PHASE_NONE, now_ns);
    if (fiber)
        fiber_set_group(fiber, group);
    worker->locked.current.group = group;
    worker_set_phase(worker, PHASE_CPU, now_ns);
}

static __always_inline void on_worker(struct target *target, struct worker *worker,
                                      struct event *event, __u64 now_ns)
{
    __u64 counter = event->counter;

    barrier_var(counter);
    if (counter < WORKER_HITS)
        worker->counts[counter]++;
    worker->locked.current.may_block |= event->phase == PHASE_SYSCALL;
    input_queue_length(worker, event->queue_len);
    if (event->queue_len >= 0)
        worker->news.queue_len = event->queue_len;
    worker->news.is_worker = true;
    if (worker->locked.phase == PHASE_NONE)
        worker_update_phase(target, worker, OS_RUNNING, now_ns);
}

__noinline int on_gc(struct target *target, struct worker *worker, struct event *event,
                     __u64 now_ns)
{
    if (!target || !worker || !event)
        return 0;

    if (trace_sections) {
        target->gc.fiber = event->id;
        target->gc.heap_bytes = event->other;
    }
    UNROLLED
    for (int phase = GC_PHASES - 1; phase >= 0; phase--) {
        if (event->gc_ends >> phase & 1)
            gc_end(target, worker, phase, now_ns);
    }
    UNROLLED
    for (int phase = 0; phase < GC_PHASES; phase++) {
        if (event->gc_begins >> phase & 1)
            gc_begin(target, worker, phase, now_ns);
    }
    if (worker->locked.current.id)
        worker_update_phase(target, worker, OS_RUNNING, now_ns);
    return 0;
}

/* Every event of every runtime passes here. */
__noinline int state_machine_record(struct target *target, struct worker *worker,
                                    struct event *event, __u64 now_ns)
{
    if (!target || !worker || !event)
        return 0;

    __u32 kind = event->kind;
    if (!event->id && kind < EVENT_REGROUP) {
        atomic_add(target->news.lost, 1);
        return 0;
    }
    stacks_on_event(target, worker, event, now_ns);
    if (trace_sections && target->window.probing)
        trace_event(worker, event, now_ns);
    if (kind >= EVENT_SPAWN && kind <= EVENT_STEAL)
        return on_waiting_fiber(target, worker, event, now_ns);
    if (kind == EVENT_GC)
        return on_gc(target, worker, event, now_ns);
    if (!load_acquire(target->window.probing))
        return 0;

    /* With no current fiber to read, only these events tell what this thread is doing. */
    worker->locked.window = target->window.number;
    if (kind <= EVENT_NEST)
        on_run(target, worker, event, now_ns);
    else if (kind <= EVENT_EXIT)
        on_stop(target, worker, event, now_ns);
    else if (kind == EVENT_WORKER)
        on_worker(target, worker, event, now_ns);
    else if (kind == EVENT_REGROUP && worker->locked.current.id)
        on_regroup(target, worker, event->ref, now_ns);
    return 0;
}
