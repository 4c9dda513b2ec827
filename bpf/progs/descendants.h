/* Telling user space of each descendant of a process that may have come to hold a runtime. */
#pragma once

#include "bpf/progs/holds.h"

/* How long a process must live to be looked at, if nothing else calls for that. */
#define SETTLE_NS 100000000
#define SETTLE_WITH_RUNTIME_NS 10000000

#define FOLLOWS_DESCENDANTS (CAN_HOLD && load_options.follows_descendants)

/* User space enters the first process, and those below it that were there before. */
HASH(descendants, __u32, __u32, DESCENDANTS_MAX);
HASH(arrivals, __u32, struct arrival, DESCENDANTS_MAX);

/* Those that have run before and had nothing to measure. They are held only at a thread. */
HASH(plain_programs, struct program_id, __u32, PLAIN_PROGRAMS_MAX);

static __always_inline __u32 *descendant_of(struct task_struct *task, __u32 *pid)
{
    if (!FOLLOWS_DESCENDANTS || globals.has_left_descendants || !is_visible(task))
        return NULL;
    *pid = visible_pid(task);
    return bpf_map_lookup_elem(&descendants, pid);
}

static __always_inline void announce(__u32 pid, struct arrival *arrival, __u64 delay_ns)
{
    __u32 bell = DOORBELL_ARRIVALS;

    arrival->due_ns = bpf_ktime_get_ns() + delay_ns;
    if (bpf_map_update_elem(&arrivals, &pid, arrival, BPF_ANY) != 0)
        atomic_add(globals.lost_descendants, 1);
    /* Most forks are gone before they are due, and there can be thousands a second. */
    if (delay_ns && arrival->due_ns >= ONCE(globals.arrivals_due_ns))
        return;
    if (delay_ns)
        ONCE(globals.arrivals_due_ns) = arrival->due_ns;
    bpf_ringbuf_output(&doorbell, &bell, sizeof bell, BPF_RB_FORCE_WAKEUP);
}

static __always_inline enum hold_policy policy_for(__u32 flags)
{
    return flags & DESCENDANT_ELDER ? HOLD_NEVER : HOLD_DESCENDANT;
}

/* A fork or a plain program that starts a thread may be starting a scheduler. */
static __always_inline void descendant_starts_thread(struct task_struct *task)
{
    __u32 pid, *flags = descendant_of(task, &pid);

    if (!flags)
        return;
    *flags |= DESCENDANT_THREADED;
    if (*flags & DESCENDANT_SEEN)
        return;
    *flags |= DESCENDANT_SEEN;
    hold(task, policy_for(*flags), 2);
    announce(pid, &(struct arrival){0}, 0);
}

static __always_inline void descendant_forks(struct task_struct *parent, struct task_struct *child)
{
    if (!FOLLOWS_DESCENDANTS || !is_visible(child))
        return;

    __u32 parent_pid, pid = visible_pid(child), flags = 0;
    struct target *target = target_of(parent);
    bool has_runtime = target && target->settings.runtime;

    /* User space may have entered an earlier owner of this pid just after its exit. */
    if (!descendant_of(parent, &parent_pid))
        bpf_map_delete_elem(&descendants, &pid);
    else if (bpf_map_update_elem(&descendants, &pid, &flags, BPF_ANY) != 0)
        atomic_add(globals.lost_descendants, 1);
    /* After a vfork, probes would go into the memory of the parent. */
    else if (child->mm != parent->mm)
        announce(pid, &(struct arrival){0}, has_runtime ? SETTLE_WITH_RUNTIME_NS : SETTLE_NS);
}

/* A target is announced too, since its session may be over by now. */
static __always_inline void descendant_execs(struct task_struct *task, bool is_target)
{
    __u32 pid, *flags = descendant_of(task, &pid);
    if (!flags)
        return;

    struct inode *file = BPF_CORE_READ(task, mm, exe_file, f_inode);
    struct program_id program = {
        .inode = BPF_CORE_READ(file, i_ino),
        .size = BPF_CORE_READ(file, i_size),
        .device = BPF_CORE_READ(file, i_sb, s_dev),
        .generation = BPF_CORE_READ(file, i_generation),
    };
    __u32 is_new = !bpf_map_lookup_elem(&plain_programs, &program);

    barrier_var(is_new); /* or the compiler does arithmetic on the pointer */
    bool is_urgent = !is_target && is_new;
    struct arrival arrival = {0};

    *flags = (*flags & DESCENDANT_ELDER) | (is_urgent ? DESCENDANT_SEEN : 0) |
             (is_new ? DESCENDANT_NEW_PROGRAM : 0);
    if (is_urgent && hold(task, policy_for(*flags), 1))
        arrival.program = program;
    announce(pid, &arrival, is_urgent ? 0 : SETTLE_NS);
}

static __always_inline void descendant_exits(struct task_struct *task)
{
    __u32 pid, *flags = descendant_of(task, &pid);
    if (!flags)
        return;

    struct target *target = target_of(task);
    /* Nearly every runtime starts a thread at once, and a script's short commands do not. */
    bool is_missed = *flags & DESCENDANT_NEW_PROGRAM && *flags & DESCENDANT_THREADED &&
                     !(target && target->settings.is_examined);

    /* Several threads can get here. For all but the first, the target may have ended already. */
    if (bpf_map_delete_elem(&descendants, &pid) == 0 && is_missed)
        atomic_add(globals.missed_descendants, 1);
    bpf_map_delete_elem(&arrivals, &pid);
    bpf_map_delete_elem(&holds, &pid);
}
