/* Times one process's threads from switch to switch, beside the scheduler's own clocks. */
#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/abi/cpu_audit.h"
#include "bpf/arch/arch.h"
#include "bpf/arch/atomics.h"

#define TASK_DEAD 0x80

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct rq___audit {
    __u64 clock;
    __u64 prev_irq_time;      /* CONFIG_IRQ_TIME_ACCOUNTING */
    __u64 prev_steal_time_rq; /* CONFIG_PARAVIRT_TIME_ACCOUNTING */
};

struct cfs_rq___audit {
    struct rq___audit *rq; /* CONFIG_FAIR_GROUP_SCHED */
};

struct sched_entity___audit {
    __u64 sum_exec_runtime;
    struct cfs_rq___audit *cfs_rq;
};

struct task_struct___audit {
    struct sched_entity___audit se;
};
#pragma clang attribute pop

#define AUDITED(task) ((struct task_struct___audit *)(task))

const volatile __u32 target_pid, capacity;

int kernel_tgid = -1;
__u32 pid_level;
__u64 slots_used, lost_events;
bool has_queue_clock, has_steal_clock, has_irq_clock;

/* User space sets the three sizes. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct audit_record);
} records SEC(".maps");

/* By the task's address: its id changes in exec, and is gone before its last switch. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, __u32);
} slot_by_task SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __type(value, __u32);
} free_slots SEC(".maps");

static __always_inline __u32 visible_tid(struct task_struct *task)
{
    struct upid *upid = (void *)BPF_CORE_READ(task, thread_pid) +
                        bpf_core_field_offset(struct pid, numbers) +
                        (__u64)pid_level * bpf_core_type_size(struct upid);

    return BPF_CORE_READ(upid, nr);
}

static __always_inline bool can_reach_queue(void)
{
    return bpf_core_field_exists(struct cfs_rq___audit, rq);
}

/* Moves a record up to `now_ns`. The sums grow only if the thread had the CPU meanwhile. */
static __always_inline void settle(struct audit_record *record, struct task_struct *task,
                                   __u64 now_ns)
{
    __u64 runtime_ns = AUDITED(task)->se.sum_exec_runtime;
    __u64 clock_ns = 0, steal_ns = 0, irq_ns = 0;

    if (can_reach_queue()) {
        struct rq___audit *queue = AUDITED(task)->se.cfs_rq->rq;

        /* update_rq_clock_task() takes these two out of the time that it charges to threads. */
        clock_ns = queue->clock;
        if (bpf_core_field_exists(queue->prev_steal_time_rq))
            steal_ns = queue->prev_steal_time_rq;
        if (bpf_core_field_exists(queue->prev_irq_time))
            irq_ns = queue->prev_irq_time;
    }
    if (record->state == AUDIT_ON_CPU) {
        record->on_cpu_ns += now_ns - record->settled_ns;
        record->queue_clock_ns += clock_ns - record->seen_clock_ns;
        record->steal_ns += steal_ns - record->seen_steal_ns;
        record->irq_excluded_ns += irq_ns - record->seen_irq_ns;
    } else if (record->state == AUDIT_OFF_CPU) {
        /* Nothing, unless the kernel skipped our hook at the switch to this thread. */
        record->on_cpu_ns += runtime_ns - record->runtime_ns;
        record->queue_clock_ns += runtime_ns - record->runtime_ns;
    }
    record->settled_ns = now_ns;
    record->seen_clock_ns = clock_ns;
    record->seen_steal_ns = steal_ns;
    record->seen_irq_ns = irq_ns;
    record->runtime_ns = runtime_ns;
}

static __always_inline struct audit_record *record_of(struct task_struct *task)
{
    if (task->tgid != kernel_tgid)
        return NULL;

    __u64 address = (__u64)task;
    __u32 *slot = bpf_map_lookup_elem(&slot_by_task, &address);
    return slot ? bpf_map_lookup_elem(&records, slot) : NULL;
}

/* `parent` is that of a thread that is being born, or NULL. */
static __always_inline struct audit_record *enrol(struct task_struct *task,
                                                  struct task_struct *parent, bool is_on_cpu)
{
    __u64 address = (__u64)task, now_ns = bpf_ktime_get_ns();
    __u32 slot = 0;

    if (task->flags & PF_EXITING)
        return NULL;
    if (bpf_map_pop_elem(&free_slots, &slot))
        slot = slots_used < capacity ? __sync_fetch_and_add(&slots_used, 1) : capacity;

    struct audit_record *record = bpf_map_lookup_elem(&records, &slot);
    if (!record) {
        __sync_fetch_and_add(&lost_events, 1);
        return NULL;
    }
    record->tid = visible_tid(task);
    record->parent_tid = parent ? visible_tid(parent) : 0;
    record->born_ns = parent ? now_ns : 0;
    bpf_probe_read_kernel(record->name, sizeof record->name, task->comm);
    settle(record, task, now_ns);
    store_release(record->state, is_on_cpu ? AUDIT_ON_CPU : AUDIT_OFF_CPU);
    if (bpf_map_update_elem(&slot_by_task, &address, &slot, BPF_NOEXIST) == 0)
        return record;
    /* Another CPU came first. */
    record->state = AUDIT_FREE;
    return record_of(task);
}

static __always_inline void bump_version(struct audit_record *record)
{
    store_release(record->version, record->version + 1);
    fence();
}

/* Runs twice: to find the process, and then to enrol the threads that no hook has met yet. */
SEC("iter/task")
int find_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (!task)
        return 0;
    if (kernel_tgid < 0) {
        pid_level = bpf_get_current_task_btf()->thread_pid->level;
        has_queue_clock = can_reach_queue();
        has_steal_clock = bpf_core_field_exists(struct rq___audit, prev_steal_time_rq);
        has_irq_clock = bpf_core_field_exists(struct rq___audit, prev_irq_time);
        if (visible_tid(task) == target_pid)
            kernel_tgid = task->tgid;
    } else if (task->tgid == kernel_tgid && !record_of(task)) {
        enrol(task, NULL, BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu));
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    if (child->tgid == kernel_tgid && parent->tgid == kernel_tgid)
        enrol(child, parent, false);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_thread_exit, struct task_struct *task)
{
    struct audit_record *record = record_of(task);

    if (record) {
        record->exit_from_ns = bpf_ktime_get_ns();
        bpf_probe_read_kernel(record->name, sizeof record->name, task->comm);
    }
    return 0;
}

static __always_inline void switch_out(struct task_struct *task, bool is_dead, bool parks,
                                       __u64 now_ns)
{
    struct audit_record *record = record_of(task) ?: enrol(task, NULL, false);
    __u64 address = (__u64)task;

    if (!record)
        return;
    bump_version(record);
    settle(record, task, now_ns);
    if (record->exit_from_ns)
        record->teardown_ns += now_ns - record->exit_from_ns;
    record->switches++;
    record->parks += parks;
    record->state = is_dead ? AUDIT_DEAD : AUDIT_OFF_CPU;
    /* With CONFIG_PREEMPT_RT a soft interrupt can be switched out; it then goes uncounted. */
    record->softirq_from_ns = 0;
    bump_version(record);
    if (is_dead)
        bpf_map_delete_elem(&slot_by_task, &address);
}

static __always_inline void switch_in(struct task_struct *task, __u64 now_ns)
{
    struct audit_record *record = record_of(task) ?: enrol(task, NULL, false);

    if (!record)
        return;
    bump_version(record);
    record->state = AUDIT_OFF_CPU;
    settle(record, task, now_ns);
    record->state = AUDIT_ON_CPU;
    if (record->exit_from_ns)
        record->exit_from_ns = now_ns;
    bump_version(record);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
             unsigned int prev_state)
{
    if (prev->tgid != kernel_tgid && next->tgid != kernel_tgid)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    bool is_dead = prev_state & TASK_DEAD;
    if (prev->tgid == kernel_tgid)
        switch_out(prev, is_dead, !preempt && prev_state != TASK_RUNNING && !is_dead, now_ns);
    if (next->tgid == kernel_tgid)
        switch_in(next, now_ns);
    return 0;
}

/* The scheduler has just added to a thread's sum, which /proc shows unchanged until the next time.
 * Like the switch, this runs under the lock of the thread's run queue. */
SEC("tp_btf/sched_stat_runtime")
int BPF_PROG(on_charge, struct task_struct *task)
{
    struct audit_record *record = record_of(task);

    if (!record || (record->state != AUDIT_ON_CPU && task != bpf_get_current_task_btf()))
        return 0;
    bump_version(record);
    settle(record, task, bpf_ktime_get_ns());
    record->state = AUDIT_ON_CPU;
    bump_version(record);
    return 0;
}

static __always_inline int on_interrupt(bool is_hard, bool begins)
{
    struct audit_record *record = record_of(bpf_get_current_task_btf());

    if (!record)
        return 0;

    /* A hard interrupt can come within a soft one, whose clock must stand still meanwhile. */
    __u64 now_ns = bpf_ktime_get_ns() - (is_hard ? 0 : record->hardirq_ns);
    __u64 *from_ns = is_hard ? &record->hardirq_from_ns : &record->softirq_from_ns;
    __u64 *sum_ns = is_hard ? &record->hardirq_ns : &record->softirq_ns;
    if (!begins && *from_ns && now_ns > *from_ns)
        *sum_ns += now_ns - *from_ns;
    *from_ns = begins ? now_ns : 0;
    return 0;
}

#define INTERRUPT_EDGE(name, is_hard, begins) \
    SEC("tp_btf/" #name)                      \
    int name(void *context)                   \
    {                                         \
        return on_interrupt(is_hard, begins); \
    }
#define INTERRUPT(name, is_hard) \
    INTERRUPT_EDGE(name##_entry, is_hard, true) INTERRUPT_EDGE(name##_exit, is_hard, false)

/* User space leaves out those that the kernel lacks. */
INTERRUPT(softirq, false)
INTERRUPT(irq_handler, true)
ARCH_INTERRUPTS(INTERRUPT)
