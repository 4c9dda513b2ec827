/* Reading a thread's state from the kernel, and where kernels differ in that. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/core/maps.h"

static __always_inline struct upid *upid_at(struct task_struct *task, __u32 level)
{
    return (void *)BPF_CORE_READ(task, thread_pid) + bpf_core_field_offset(struct pid, numbers) +
           (__u64)level * bpf_core_type_size(struct upid);
}

static __always_inline __u32 visible_tid(struct task_struct *task)
{
    struct upid *upid = upid_at(task, globals.pid_level);

    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return visible_tid(BPF_CORE_READ(task, group_leader));
}

/* As the thread itself knows it. */
static __always_inline __u32 own_tid(struct task_struct *task)
{
    struct upid *upid = upid_at(task, BPF_CORE_READ(task, thread_pid, level));

    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u64 namespace_of(struct task_struct *task)
{
    struct upid *upid = upid_at(task, globals.pid_level);

    return (__u64)BPF_CORE_READ(upid, ns);
}

/* Has it an id in our namespace? A target's threads always do. */
static __always_inline bool is_visible(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread_pid, level) >= globals.pid_level &&
           namespace_of(task) == globals.pid_namespace;
}

/* From Linux 6.12 (cc01bd044e6a), a hit does not wait while its site is placed in other processes.
 */
static __always_inline bool has_lockless_hits(void)
{
    return bpf_core_field_exists(struct uprobe_consumer, cons_node);
}

/* From Linux 6.18 a CPU quota stops each task by itself; before, it stops a whole run queue. */
static __always_inline bool throttles_queues(void)
{
    return !bpf_core_field_exists(struct task_struct, throttled) &&
           bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time);
}

static __always_inline enum os_state runnable_state(struct task_struct *task)
{
    if (bpf_core_field_exists(task->throttled))
        return task->throttled ? OS_THROTTLED : OS_RUNNABLE;
    if (throttles_queues() && task->se.cfs_rq->throttle_count)
        return OS_THROTTLED;
    return OS_RUNNABLE;
}

/*
 * For a thread that is off its CPU, or leaving it. A probe's trap sleeps on the process's mmap_lock
 * while probes are placed or removed (find_active_uprobe). The thread's own code asked for no such
 * sleep, so it counts as a wait for a CPU.
 */
static __always_inline bool is_asleep(struct task_struct *task)
{
    __u32 state = task->__state;

    return state != TASK_RUNNING && !(state & TASK_UNINTERRUPTIBLE && is_in_trap(task));
}

static __always_inline enum os_state os_state_now(struct task_struct *task)
{
    /* An int, or in newer kernels a byte. */
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return OS_RUNNING;
    return is_asleep(task) ? OS_SLEEPING : runnable_state(task);
}

/* Did a runnable thread lose its CPU to the thread that we are running on? */
static __always_inline bool is_displaced_by_current(struct task_struct *task)
{
    const __u64 just_now_ns = 20000;
    struct task_struct *current = bpf_get_current_task_btf();
    __u64 stay_ns = current->se.sum_exec_runtime - current->se.prev_sum_exec_runtime;

    return task->thread_info.cpu == bpf_get_smp_processor_id() &&
           current->se.exec_start - task->se.exec_start < stay_ns + just_now_ns;
}

/* Older kernels pass the tracepoint the state of a sleep that a pending signal has called off. */
static __always_inline bool goes_to_sleep(struct task_struct *prev, bool preempt, __u32 prev_state)
{
    return !preempt && prev_state != TASK_RUNNING && is_asleep(prev);
}

/* Exact at a switch. While the thread runs, it is up to one timer tick old. */
static __always_inline __u64 task_runtime_ns(struct task_struct *task)
{
    return task->se.sum_exec_runtime;
}

/* When a thread that has kept its CPU got it, from the sum as it is and as it was before. */
static __always_inline __u64 running_since_ns(__u64 runtime_ns, __u64 before_ns)
{
    return bpf_ktime_get_ns() - (later(runtime_ns, before_ns) - before_ns);
}

/* A queue can be throttled and let go while a thread waits in it, so its clock is read twice. */
static __always_inline void throttle_mark(struct worker *worker, struct task_struct *task)
{
    if (!throttles_queues())
        return;
    worker->sched.throttle_queue = (__u64)BPF_CORE_READ(task, se.cfs_rq);
    worker->sched.throttle_clock_ns = task->se.cfs_rq->throttled_clock_pelt_time;
}

/* False if that is unknown, as when the thread has moved to another CPU. */
static __always_inline bool throttled_since_mark(struct worker *worker, struct task_struct *task,
                                                 __u64 *throttled_ns)
{
    if (!throttles_queues() ||
        worker->sched.throttle_queue != (__u64)BPF_CORE_READ(task, se.cfs_rq))
        return false;
    *throttled_ns = task->se.cfs_rq->throttled_clock_pelt_time - worker->sched.throttle_clock_ns;
    return true;
}
