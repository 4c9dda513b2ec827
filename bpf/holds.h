/* Stopping a process that has loaded code, until user space has placed its probes. */
#pragma once

#include "bpf/kernel.h"

#define SIGNAL_STOP 19

/* Since when each is held. Whoever takes an entry out sends SIGCONT. */
HASH(holds, __u32, __u64, DESCENDANTS_MAX);

/* A program's name, matched by its first `length` bytes. Those may include the closing zero. */
struct program_name {
    union {
        char text[8];
        __u64 word;
    };
    __u32 length;
};

/* These wait with WUNTRACED, and then stop themselves, go on without the child, or trace it. */
static const struct program_name stop_watchers[] = {
    {{"sudo"}, 4},    {{"su"}, 3},      {{"runuser"}, 8}, {{"nsenter"}, 8}, {{"script"}, 7},
    {{"php-fpm"}, 7}, {{"apache2"}, 8}, {{"httpd"}, 6},   {{"fish"}, 5},    {{"tcsh"}, 5},
};

/* This makes a job of itself and its child, but does not leave it. */
static const struct program_name timeout_program = {{"timeout"}, 8};

static __always_inline bool is_named(__u64 name, const struct program_name *wanted)
{
    return (name ^ wanted->word) << (64 - 8 * wanted->length) == 0;
}

/*
 * In a process group that was made below the first process, and is not a session's own. A shell
 * with job control acts on a stop there. And should the group be orphaned while one of its members
 * is stopped, the kernel sends them all SIGHUP.
 */
static __always_inline bool is_in_job(struct task_struct *task)
{
    __u64 group = process_group(task);

    return group != first_process_group &&
           group != (__u64)BPF_CORE_READ(task, signal, pids[PIDTYPE_SID]);
}

static __always_inline bool could_stop_do_harm(struct task_struct *task)
{
    bool is_heeded = task->ptrace;
    __u64 parent = 0;

    bpf_probe_read_kernel(
        &parent, sizeof parent,
        BPF_CORE_READ(task, real_parent, mm, exe_file, f_path.dentry, d_name.name));
    UNROLLED
    for (__u32 i = 0; i < sizeof stop_watchers / sizeof *stop_watchers; i++)
        is_heeded |= is_named(parent, &stop_watchers[i]);
    return is_heeded || (is_in_job(task) && !is_named(parent, &timeout_program));
}

/*
 * Only while no other thread has run, so that no system call is cut short. Write the news that it
 * is held for first, and ring the doorbell afterwards.
 */
static __always_inline bool hold(struct task_struct *task, enum hold_policy policy, int threads)
{
    if (policy == HOLD_NEVER || task->signal->nr_threads != threads ||
        (policy == HOLD_DESCENDANT && could_stop_do_harm(task)))
        return false;

    __u32 pid = visible_pid(task);
    __u64 now_ns = bpf_ktime_get_ns();

    if (bpf_map_update_elem(&holds, &pid, &now_ns, BPF_ANY) != 0)
        return false;
    if (bpf_send_signal(SIGNAL_STOP) == 0)
        return true;
    bpf_map_delete_elem(&holds, &pid);
    return false;
}
