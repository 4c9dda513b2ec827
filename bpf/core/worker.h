/*
 * A worker's phase, which follows from its current fiber and from its thread's state in the kernel.
 *
 * While probes are on, they maintain locked.current. Otherwise it is read from the target's memory
 * when the thread leaves its CPU, and cleared when the thread returns.
 */
#pragma once

#include "bpf/core/fibers.h"
#include "bpf/core/finding_inputs.h"
#include "bpf/core/gc.h"
#include "bpf/core/threads.h"
#include "bpf/core/trace.h"

/* Every change of a worker's phase, and so of its fiber's, passes here. */
__noinline int worker_set_phase(struct worker *worker, __u32 phase, __u64 now_ns)
{
    if (trace_sections)
        trace_phase(worker, phase, now_ns);
    if (!worker || worker->locked.phase == phase)
        return 0;

    struct current_fiber *current = &worker->locked.current;
    __u64 old = worker->locked.phase;
    now_ns = not_before(worker->target, now_ns, worker->locked.since_ns);

    barrier_var(old);
    if (old < PHASE_COUNT)
        worker->account.phase_clocks[old] -= PHASE_CLOCK_ENTER(now_ns);
    if (old <= PHASE_GC)
        account_stay(current->group, current->row, old, now_ns, -1);
    if (old <= PHASE_THROTTLED)
        current->run_ns += now_ns - worker->locked.since_ns;
    if (old == PHASE_CPU)
        current->cpu_ns += now_ns - worker->locked.since_ns;
    /* On a crowded CPU, a runtime's lock is held for as long as its holder waits to run. */
    if (old == PHASE_BLOCKED && !worker->locked.is_in_runtime)
        input_add(current->group, INPUT_BLOCK_MAX_NS, now_ns - worker->locked.since_ns);
    if (old == PHASE_SYSCALL)
        input_excuse(worker, current->cpu_ns);

    if (PHASE_IS_GAP(old) && !PHASE_IS_GAP(phase)) {
        account_length(worker, current->group, current->row, true,
                       now_ns - worker->locked.gap_start_ns);
        if (current->id == worker->sampler.id)
            worker->sampler.run_ns += now_ns - worker->locked.gap_start_ns;
    } else if (PHASE_IS_GAP(phase) && !PHASE_IS_GAP(old)) {
        worker->locked.gap_start_ns = now_ns;
        account_count(worker, current->group, current->row, COUNT_GAPS, 1);
    }

    __u64 new = phase;
    barrier_var(new);
    if (new < PHASE_COUNT)
        worker->account.phase_clocks[new] += PHASE_CLOCK_ENTER(now_ns);
    if (new <= PHASE_GC)
        account_stay(current->group, current->row, new, now_ns, 1);
    worker->locked.phase = new;
    worker->locked.since_ns = now_ns;
    return 0;
}

static __always_inline bool is_following(struct target *target, struct worker *worker)
{
    return load_acquire(target->window.probing) && worker->locked.window == target->window.number;
}

/* `now_ns`, or the time at which the scheduler hooks stopped because their token bucket ran out. */
static __always_inline __u64 followed_until(struct target *target, __u64 now_ns)
{
    if (load_acquire(target->gaps.are_followed))
        return now_ns;
    return target->token_bucket.meters[COST_SWITCHES].spent_ns ?: now_ns;
}

static __always_inline void worker_explain_sleep(struct worker *worker, __u32 snapshot_phase)
{
    worker->locked.is_in_syscall = snapshot_phase == PHASE_SYSCALL;
    worker->locked.is_paused = snapshot_phase == SNAPSHOT_PAUSED;
}

/* False if the runtime keeps no counts, or they could not be read. */
static __always_inline bool worker_take_own_counts(struct worker *worker,
                                                   struct worker_snapshot *snapshot)
{
    if (!snapshot->slices)
        return false;
    worker->counts[WORKER_OWN_SLICES] = snapshot->slices;
    worker->counts[WORKER_OWN_STEALS] = snapshot->steals;
    return true;
}

/* Sets the phase that goes with `os`. */
__noinline int worker_update_phase(struct target *target, struct worker *worker, __u32 os,
                                   __u64 now_ns)
{
    if (!target || !worker)
        return 0;

    bool follows = is_following(target, worker);
    bool is_current = worker->locked.current.id;
    __u32 phase;

    if (!follows &&
        (os == OS_RUNNING || !target->gaps.are_followed || !target->settings.is_readable))
        phase = PHASE_NONE;
    else if (is_current && !worker->locked.is_in_syscall && gc_holds(target, worker, os))
        phase = PHASE_GC;
    else if (os == OS_RUNNING)
        phase = is_current ? PHASE_CPU : PHASE_SCHEDULER;
    else if (!is_current)
        phase = PHASE_IDLE;
    else if (worker->locked.is_in_syscall)
        phase = PHASE_SYSCALL;
    else
        phase = os == OS_SLEEPING   ? PHASE_BLOCKED
                : os == OS_RUNNABLE ? PHASE_PREEMPTED
                                    : PHASE_THROTTLED;

    worker_set_phase(worker, phase, now_ns);
    if (os == OS_RUNNING) {
        worker_explain_sleep(worker, PHASE_CPU);
        worker->locked.is_in_runtime = false;
    }
    if (phase == PHASE_NONE)
        worker->locked.current.id = 0;
    return 0;
}

/* The caller has ended the phase of the previous fiber. */
static __always_inline void worker_set_current(struct worker *worker, struct fiber *fiber, __u64 id,
                                               __u64 ref)
{
    worker->locked.current =
        (struct current_fiber){.id = id, .ref = ref, .group = fiber->group, .row = fiber->row};
    worker->news.is_worker = true;
    fiber->last_worker = worker->kernel_tid;
}

/* Sets the current fiber to one whose slice began unseen. `fiber` is NULL for none. */
__noinline int worker_adopt(struct target *target, struct worker *worker, struct fiber *fiber,
                            struct fiber_snapshot *snapshot, __u64 since_ns)
{
    if (!target || !worker || !snapshot)
        return 0;

    worker_set_phase(worker, PHASE_NONE, since_ns);
    if (trace_sections)
        trace_stop(worker, NULL, since_ns);
    worker->locked.current.id = 0;
    worker->locked.depth = 0;
    if (!fiber)
        return 0;

    bool is_first_sight = !fiber->last_worker;
    worker_set_current(worker, fiber, snapshot->id, snapshot->ref);
    if (target->window.probing)
        fiber_force(target, fiber, STATE_ON_WORKER, since_ns);
    if (is_first_sight && target->window.probing == PROBING_EXACT)
        account_count(worker, fiber->group, fiber->row, COUNT_SLICES, 1);
    return 0;
}

/* Makes the current fiber agree with what the target's memory says. */
static __always_inline void worker_sync(struct target *target, struct worker *worker,
                                        reader_t reader, struct fiber_snapshot *snapshot,
                                        __u64 since_ns)
{
    worker->is_unsure = false;
    worker->locked.is_in_runtime = snapshot->is_in_runtime;
    if (snapshot->id == worker->locked.current.id)
        return;

    struct fiber *fiber = NULL;
    if (snapshot->id)
        fiber = fiber_get(target, reader, snapshot->id, snapshot->ref, true, &worker->locked.spare);
    worker_adopt(target, worker, fiber, snapshot, since_ns);
}

/* worker_sync for the thread that we are running on. Returns the snapshot's phase. */
__noinline __u32 worker_sync_here(struct target *target, struct worker *worker, __u64 since_ns)
{
    if (!target || !worker)
        return PHASE_CPU;

    struct fiber_snapshot snapshot = {0};
    runtime_current(target, NULL, thread_pointer(bpf_get_current_task_btf()), &snapshot);
    worker_sync(target, worker, NULL, &snapshot, since_ns);
    return snapshot.phase;
}

/* A worker that no probe has met in this window has been in its present phase since this time. */
static __always_inline __u64 unchanged_since(struct target *target, struct worker *worker)
{
    return later(backdate_limit_ns(target), worker->sched.os_since_ns);
}

/* Replays a gap that came while the lock was held, and leaves a window that has closed. */
__noinline int worker_catch_up(struct target *target, struct worker *worker)
{
    if (!target || !worker)
        return 0;

    if (worker->sched.missed_to_ns) {
        if (is_following(target, worker)) {
            worker_update_phase(target, worker, worker->sched.missed_os,
                                worker->sched.missed_from_ns);
            worker_update_phase(target, worker, OS_RUNNING, worker->sched.missed_to_ns);
        }
        worker->sched.missed_from_ns = worker->sched.missed_to_ns = 0;
    }

    if (worker->locked.window && !is_following(target, worker)) {
        worker->locked.window = worker->locked.depth = worker->locked.current.is_whole = 0;
        /* A gap stays open where the current fiber is readable, since the hooks will end it. */
        if (worker->locked.phase == PHASE_CPU || worker->locked.phase == PHASE_SCHEDULER ||
            !target->settings.is_readable) {
            worker_set_phase(worker, PHASE_NONE, target->window.end_ns);
            worker->locked.current.id = 0;
        }
    }
    return 0;
}

static __always_inline bool should_join(struct target *target, struct worker *worker)
{
    return !worker->locked.window && load_acquire(target->window.probing);
}

/* Starts following the probes, for the thread that we are running on, which was on a CPU so far.
 * Its target must be readable. */
static __always_inline void worker_join(struct target *target, struct worker *worker)
{
    __u64 since_ns = unchanged_since(target, worker);

    worker->locked.window = target->window.number;
    worker_sync_here(target, worker, since_ns);
    worker_update_phase(target, worker, OS_RUNNING, since_ns);
}

/*
 * Nobody ever waits for the lock. The kernel can preempt a probe's program, and then the scheduler
 * hooks only note the gap. The thread scan locks from another CPU, but not a worker that probes
 * follow.
 */
static __always_inline bool worker_lock_at(struct target *target, struct worker *worker, __u32 seen)
{
    if ((seen & 1) || !atomic_swap_if(worker->lock, seen, seen + 1))
        return false;
    if (worker->sched.missed_to_ns || (worker->locked.window && !is_following(target, worker)))
        worker_catch_up(target, worker);
    return true;
}

static __always_inline bool worker_lock(struct target *target, struct worker *worker)
{
    return worker_lock_at(target, worker, ONCE(worker->lock));
}

static __always_inline void worker_unlock(struct target *target, struct worker *worker)
{
    if (ONCE(worker->sched.missed_to_ns))
        worker_catch_up(target, worker);
    store_release(worker->lock, worker->lock + 1);
}

/* A thread in PHASE_GC that sleeps on long after the pause counts as blocked from its end. */
static __always_inline void worker_end_gc_sleep(struct target *target, struct worker *worker,
                                                __u64 now_ns)
{
    if (!worker->locked.is_paused && gc_ended_long_ago(target, now_ns) &&
        worker_lock(target, worker)) {
        if (worker->locked.phase == PHASE_GC)
            worker_set_phase(worker, PHASE_BLOCKED,
                             later(target->gc.resumed_ns, target->settings.polled_ns));
        worker_unlock(target, worker);
    }
}
