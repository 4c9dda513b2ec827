/* Gathering finding inputs from the kernel: workers' parks, who takes their CPU, and long planned
 * calls. */
#pragma once

#include "bpf/core/worker.h"

/* Naming a process takes time, so it is done once for this much of turns at most. */
#define COMPETITOR_TURN_MIN_NS 50000

static __always_inline void identify(struct competitor_id *id, struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;

    id->kernel_tgid = task->tgid;
    id->pid = is_visible(leader) ? visible_tid(leader) : 0;
    bpf_probe_read_kernel(id->name, sizeof id->name, leader->comm);
}

/* With no slot free, the time stays among what no process is named for. */
__noinline int charge_competitor(struct target *target, struct competitor_id *id, __u64 taken_ns)
{
    if (!target || !id || !id->kernel_tgid)
        return 0;

    for (__u32 step = 0; step < 4; step++) {
        __u64 index = (id->kernel_tgid + step) % COMPETITOR_SLOTS;
        barrier_var(index);
        struct competitor_slot *slot = &target->competitors[index % COMPETITOR_SLOTS];

        if (atomic_swap_if(slot->id.kernel_tgid, 0, id->kernel_tgid))
            slot->id = *id;
        if (slot->id.kernel_tgid == id->kernel_tgid) {
            atomic_add(slot->taken_ns, taken_ns);
            break;
        }
    }
    return 0;
}

/* The last worker that was preempted on a CPU, and since when the CPU's present task has had it. */
struct waiter {
    __u32 kernel_tid, worker;
    __u64 turn_start_ns;
    __u64 unblamed_ns; /* of brief turns; whichever fills the measure is blamed for them all */
};

ARRAY(waiters, BPF_MAP_TYPE_PERCPU_ARRAY, struct waiter, 1);

static __always_inline struct waiter *waiter_here(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&waiters, &zero);
}

/* Says whether the waiter is set, with no helper call. */
static __always_inline __u8 *waiter_flag(struct task_struct *prev)
{
    return &globals.has_waiter[prev->thread_info.cpu % CPUS_MAX];
}

/* The task that we are running on is leaving its CPU. */
__noinline int blame_current(struct target *target, __u64 turn_ns)
{
    struct competitor_id id = {0};

    identify(&id, bpf_get_current_task_btf());
    return charge_competitor(target, &id, turn_ns);
}

__noinline __u32 charge_turn(void)
{
    struct waiter *waiter = waiter_here();
    if (!waiter)
        return 0;

    struct worker *worker = worker_at(waiter->worker);
    struct target *target = worker_target(worker);
    bool is_back_unseen = (__u32)bpf_get_current_pid_tgid() == waiter->kernel_tid;
    if (!target || worker->kernel_tid != waiter->kernel_tid ||
        worker->locked.phase != PHASE_PREEMPTED ||
        worker->locked.since_ns > waiter->turn_start_ns || is_back_unseen)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    waiter->unblamed_ns += now_ns - waiter->turn_start_ns;
    if (waiter->unblamed_ns >= COMPETITOR_TURN_MIN_NS) {
        blame_current(target, waiter->unblamed_ns);
        waiter->unblamed_ns = 0;
    }
    waiter->turn_start_ns = now_ns;
    return waiter->kernel_tid;
}

/* At every switch. Returns the thread id of a waiter whose wait has been charged up to now. */
static __always_inline __u32 input_end_turn(struct task_struct *prev)
{
    __u8 *has_waiter = waiter_flag(prev);
    if (!*has_waiter)
        return 0;

    __u32 charged_tid = charge_turn();
    if (!charged_tid)
        *has_waiter = false;
    return charged_tid;
}

/* After the worker's phase has changed. */
static __always_inline void input_switch_out(struct worker *worker, struct task_struct *prev,
                                             __u64 now_ns)
{
    struct waiter *waiter = worker->locked.phase == PHASE_PREEMPTED ? waiter_here() : NULL;

    if (!waiter)
        return;
    *waiter = (struct waiter){worker->kernel_tid, worker->index, now_ns, waiter->unblamed_ns};
    *waiter_flag(prev) = true;
}

/* A worker that was woken, or has moved, or was not the last in line: only this turn is known. */
static __always_inline void blame_last_turn(struct target *target, struct task_struct *prev,
                                            __u64 waited_ns)
{
    __u64 turn_ns = prev->se.sum_exec_runtime - prev->se.prev_sum_exec_runtime;

    blame_current(target, turn_ns < waited_ns ? turn_ns : waited_ns);
}

/* A park lasts until the wake-up, which is how long a spin would have had to be. */
__noinline int count_park(struct worker *worker, __u64 now_ns)
{
    if (!worker || worker->sched.woken_ns < worker->sched.os_since_ns)
        return 0;

    const __u64 spins_us[PARK_BUCKETS] = PARK_SPINS_US;
    __u64 *values = worker->inputs;
    __u64 park_ns = worker->sched.woken_ns - worker->sched.os_since_ns, bucket = 0;

#pragma unroll
    for (int i = 0; i < PARK_BUCKETS - 1; i++)
        bucket += park_ns > spins_us[i] * 1000;
    barrier_var(bucket);
    if (bucket >= PARK_BUCKETS)
        return 0;
    atomic_add(values[INPUT_PARKS + bucket], 1);
    atomic_add(values[INPUT_PARK_NS + bucket], park_ns);
    atomic_add(values[INPUT_WAKEUPS], 1);
    atomic_add(values[INPUT_WAKEUP_NS],
               later(now_ns, worker->sched.woken_ns) - worker->sched.woken_ns);
    return 0;
}

/* Before the worker's phase changes. */
static __always_inline void input_switch_in(struct target *target, struct worker *worker,
                                            struct task_struct *prev, bool is_charged, __u64 now_ns)
{
    __s64 waited_ns = now_ns - worker->locked.since_ns;

    if (worker->locked.phase == PHASE_PREEMPTED && !is_charged &&
        waited_ns >= COMPETITOR_TURN_MIN_NS)
        blame_last_turn(target, prev, waited_ns);
    else if (worker->locked.phase == PHASE_IDLE && worker->news.is_worker &&
             worker->sched.os == OS_WORD(target, OS_SLEEPING) &&
             worker->locked.since_ns == worker->sched.os_since_ns)
        count_park(worker, now_ns);
}
