/* The hooks on the kernel's scheduler, which serve all targets: gaps and their causes. */

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_tracing.h>

#include "bpf/core/sampled_slices.h"
#include "bpf/core/token_bucket.h"
#include "bpf/core/unseen.h"
#include "bpf/progs/finding_inputs_os.h"
#include "bpf/progs/handover.h"

HANDOVER_MAP(switch_hooks);

#define TIME_ONE_SWITCH_IN 7
#define PRICE_SMOOTHING 16

static __always_inline void set_os(struct target *target, struct worker *worker, __u32 os,
                                   __u64 now_ns)
{
    worker->sched.os = OS_WORD(target, os);
    worker->sched.os_since_ns = now_ns;
}

/* Runs on the thread itself, so its memory can be read. */
__noinline int on_switch_out(struct target *target, struct worker *worker, __u32 os, __u64 now_ns)
{
    if (!target || !worker)
        return 0;

    trace_note_cpu(&worker->sched.left_cpu);
    token_bucket_charge(target, worker, COST_SWITCHES, target->prices.switch_ns, now_ns);
    if (worker->watchpoint == THREAD_WATCHED)
        token_bucket_charge(target, worker, COST_PROBES, target->prices.watchpoint_switch_ns,
                            now_ns);
    if (!worker_lock(target, worker)) {
        if (!worker->sched.missed_from_ns) {
            worker->sched.missed_os = os;
            worker->sched.missed_from_ns = now_ns;
        }
        worker->is_unsure |= os == OS_SLEEPING;
        set_os(target, worker, os, now_ns);
        return 0;
    }

    if (target->settings.is_readable) {
        if (should_join(target, worker))
            worker_join(target, worker);
        /* A thread is often preempted just after a probe, before the runtime's memory has caught
         * up with it, so the memory overrules the probes only for one that goes to sleep. Not
         * for the one that is stopping the world: its runtime may call the fiber waiting. */
        if (!worker->locked.window || (os == OS_SLEEPING && !gc_is_stopped_by(target, worker))) {
            __u32 phase = worker_sync_here(target, worker, now_ns);
            worker_explain_sleep(worker, os == OS_SLEEPING ? phase : PHASE_CPU);
        }
        if (os == OS_SLEEPING && worker->locked.current.id) {
            worker->sched.sleeps_in_slices++;
            sampled_slice_block(target, worker);
        }
    } else if (os == OS_SLEEPING && worker->locked.current.may_block) {
        worker_explain_sleep(worker, PHASE_SYSCALL);
    }
    set_os(target, worker, os, now_ns);
    worker->sched.missed_from_ns = 0;
    worker_update_phase(target, worker, os, now_ns);
    worker_unlock(target, worker);
    return 0;
}

/* Moves the line between preempted and throttled time to where the run queue's clock has it. */
static __always_inline void correct_throttling(struct target *target, struct worker *worker,
                                               struct task_struct *task, __u64 now_ns)
{
    __u64 waited_ns = now_ns - worker->sched.os_since_ns, throttled_ns;

    if (!throttled_since_mark(worker, task, &throttled_ns))
        return;
    if (throttled_ns > waited_ns)
        throttled_ns = waited_ns;
    if (worker->locked.phase == PHASE_PREEMPTED && throttled_ns)
        worker_update_phase(target, worker, OS_THROTTLED, now_ns - throttled_ns);
    else if (worker->locked.phase == PHASE_THROTTLED && throttled_ns < waited_ns)
        worker_update_phase(target, worker, OS_RUNNABLE, worker->sched.os_since_ns + throttled_ns);
}

static __always_inline void on_switch_in(struct target *target, struct worker *worker,
                                         struct task_struct *task, __u64 now_ns)
{
    trace_note_cpu(&worker->sched.cpu);
    if (worker_lock(target, worker)) {
        correct_throttling(target, worker, task, now_ns);
        /* It was seen to leave the CPU, so its current fiber is right, and probes can take it from
         * here. */
        if (load_acquire(target->window.probing) && target->settings.is_readable &&
            worker->locked.phase != PHASE_NONE && !worker->is_unsure)
            worker->locked.window = target->window.number;
        worker_update_phase(target, worker, OS_RUNNING, now_ns);
        worker->sched.missed_from_ns = 0;
        worker_unlock(target, worker);
    } else if (worker->sched.missed_from_ns) {
        worker->sched.missed_to_ns = now_ns;
    }
    set_os(target, worker, OS_RUNNING, now_ns);
}

/* An EWMA of what it costs a thread to leave its CPU and come back, from runs that do either. */
__noinline int price_switch(struct target *target, __u64 began_ns)
{
    if (!target)
        return 0;

    __u64 took_ns = bpf_ktime_get_ns() - began_ns;
    __u64 cost_ns =
        (took_ns < HIT_INTERRUPTED_NS ? took_ns : HIT_INTERRUPTED_NS) * 2 * UNTIMED_FACTOR;
    __u64 price_ns = target->prices.switch_ns ?: cost_ns;
    if (cost_ns)
        target->prices.switch_ns = (price_ns * (PRICE_SMOOTHING - 1) + cost_ns) / PRICE_SMOOTHING;
    return 0;
}

static __always_inline bool is_timed(__u64 now_ns)
{
    return now_ns % TIME_ONE_SWITCH_IN == 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(switch_hook, bool preempt, struct task_struct *prev, struct task_struct *next,
             unsigned int prev_state)
{
    struct worker *worker = passes_process_filter(prev) ? worker_of(prev) : NULL;
    struct target *target = worker_target(worker);

    /* Only a thread that leaves has its memory read, so `next` may have any runtime. */
    hand_over(ctx, &switch_hooks, target);

    __u32 charged_tid = input_end_turn(prev);
    __u64 now_ns = 0;

    if (target && load_acquire(target->gaps.are_followed)) {
        bool can_run = !goes_to_sleep(prev, preempt, prev_state);

        worker_check_unseen_gap(target, worker, prev);
        worker->sched.left_runtime_ns = task_runtime_ns(prev);
        now_ns = bpf_ktime_get_ns();
        throttle_mark(worker, prev);
        on_switch_out(target, worker, can_run ? runnable_state(prev) : OS_SLEEPING, now_ns);
        input_switch_out(worker, prev, now_ns);
        notice_new_code(target, prev);
        if (is_timed(now_ns))
            price_switch(target, now_ns);
    }
    worker = passes_process_filter(next) ? worker_of(next) : NULL;
    target = worker_target(worker);
    if (target && load_acquire(target->gaps.are_followed)) {
        worker_check_unseen_gap(target, worker, next);
        __u64 began_ns = !now_ns || is_timed(now_ns) ? bpf_ktime_get_ns() : now_ns;
        now_ns = now_ns ?: began_ns;
        input_switch_in(target, worker, prev, charged_tid == worker->kernel_tid, now_ns);
        on_switch_in(target, worker, next, now_ns);
        if (is_timed(now_ns))
            price_switch(target, began_ns);
    }
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(wakeup_hook, struct task_struct *task)
{
    if (!passes_process_filter(task))
        return 0;

    struct worker *worker = worker_of(task);
    struct target *target = worker_target(worker);
    if (!target || !load_acquire(target->gaps.are_followed) ||
        worker->sched.os != OS_WORD(target, OS_SLEEPING))
        return 0;
    if (worker->locked.phase == PHASE_GC)
        worker_end_gc_sleep(target, worker, bpf_ktime_get_ns());
    if (worker->locked.phase == PHASE_IDLE && worker->news.is_worker)
        worker->sched.woken_ns = bpf_ktime_get_ns();
    /* Only a blocked fiber's time changes its name here. */
    if (worker->locked.phase != PHASE_BLOCKED && worker->locked.phase != PHASE_NONE &&
        worker->locked.phase != PHASE_GC)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    __u32 os = runnable_state(task);
    throttle_mark(worker, task);
    set_os(target, worker, os, now_ns);
    if (worker->locked.phase == PHASE_BLOCKED && worker_lock(target, worker)) {
        worker_update_phase(target, worker, os, now_ns);
        worker_unlock(target, worker);
    }
    return 0;
}
