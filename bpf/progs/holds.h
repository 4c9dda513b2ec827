/* Stopping a process that has loaded code, until user space has placed its probes. */
#pragma once

#include "bpf/core/adapter.h"
#include "bpf/core/kernel.h"

/* A run that holds processes begins before it knows a runtime, so no other object needs this. */
#define CAN_HOLD (!HAS_ADAPTER)

#define SIGNAL_INTERRUPT 2
#define SIGNAL_CHILD 17
#define SIGNAL_STOP 19
#define HANDLER_IGNORE 1
#define SA_NOCLDSTOP 1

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
static const struct program_name job_control_programs[] = {
    {{"sudo"}, 4},    {{"su"}, 3},      {{"runuser"}, 8}, {{"nsenter"}, 8}, {{"script"}, 7},
    {{"php-fpm"}, 7}, {{"apache2"}, 8}, {{"httpd"}, 6},   {{"fish"}, 5},    {{"tcsh"}, 5},
};

/* Their handlers of SIGCHLD ask which child has changed, and do not wait for one. */
static const struct program_name stop_ignorers[] = {
    {{"sh"}, 3}, {{"dash"}, 5},    {{"bash"}, 5}, {{"zsh"}, 3},     {{"make"}, 5},
    {{"go"}, 3}, {{"timeout"}, 8}, {{"node"}, 5}, {{"busybox"}, 8},
};

/* This makes a job of itself and its command, and stays as long as that does. */
static const struct program_name timeouts[] = {{{"timeout"}, 8}};

#define IS_AMONG(task, names) is_among(task, names, sizeof(names) / sizeof *(names))

static __always_inline bool is_among(struct task_struct *task, const struct program_name *names,
                                     __u32 count)
{
    bool is_found = false;
    __u64 name = 0;

    bpf_probe_read_kernel(&name, sizeof name,
                          BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
    UNROLLED
    for (__u32 i = 0; i < count; i++)
        is_found |= (name ^ names[i].word) << (64 - 8 * names[i].length) == 0;
    return is_found;
}

static __always_inline struct k_sigaction *action_for(struct task_struct *task, int signal)
{
    return (void *)BPF_CORE_READ(task, sighand) +
           bpf_core_field_offset(struct sighand_struct, action) +
           (__u64)(signal - 1) * bpf_core_type_size(struct k_sigaction);
}

/* A handler may wait until the child has ended, or take it for dead. Go's and Tokio's do not. */
static __always_inline bool handles_stops(struct task_struct *parent)
{
    struct k_sigaction *action = action_for(parent, SIGNAL_CHILD);
    __u32 tgid = BPF_CORE_READ(parent, tgid);
    __u32 *index = bpf_map_lookup_elem(&target_by_tgid, &tgid);
    struct target *target = index ? target_at(*index) : NULL;

    return (__u64)BPF_CORE_READ(action, sa.sa_handler) > HANDLER_IGNORE &&
           !(BPF_CORE_READ(action, sa.sa_flags) & SA_NOCLDSTOP) &&
           !(target && (target->settings.runtime == RUNTIME_go ||
                        target->settings.runtime == RUNTIME_tokio)) &&
           !IS_AMONG(parent, stop_ignorers);
}

/*
 * In a process group that was made below the first process, and is not a session's own. A shell
 * with job control acts on a stop there. And should the group be orphaned while one of its members
 * is stopped, the kernel sends them all SIGHUP.
 */
static __always_inline bool is_in_job(struct task_struct *task)
{
    struct pid *group = BPF_CORE_READ(task, signal, pids[PIDTYPE_PGID]);

    if ((__u64)group == globals.first_process_group ||
        group == BPF_CORE_READ(task, signal, pids[PIDTYPE_SID]))
        return false;

    struct task_struct *leader = (void *)BPF_CORE_READ(group, tasks[0].first) -
                                 bpf_core_field_offset(struct task_struct, pid_links);
    struct k_sigaction *interrupt = action_for(task, SIGNAL_INTERRUPT);

    /* What a script starts with & ignores SIGINT, and may well outlive the timeout. */
    return !IS_AMONG(leader, timeouts) ||
           (__u64)BPF_CORE_READ(interrupt, sa.sa_handler) == HANDLER_IGNORE;
}

static __always_inline bool could_stop_do_harm(struct task_struct *task)
{
    struct task_struct *parent = BPF_CORE_READ(task, real_parent);
    bool could = task->ptrace || IS_AMONG(parent, job_control_programs) || is_in_job(task) ||
                 handles_stops(parent);

    if (could)
        globals.has_spared_descendant = true;
    return could;
}

/*
 * Only while no other thread has run, so that no system call is cut short. Write the news that it
 * is held for first, and ring the doorbell afterwards.
 */
static __always_inline bool hold(struct task_struct *task, enum hold_policy policy, int threads)
{
    if (!CAN_HOLD || policy == HOLD_NEVER || globals.are_holds_suspended ||
        task->signal->nr_threads != threads ||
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
