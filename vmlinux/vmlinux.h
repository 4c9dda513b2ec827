/* The kernel's types, as far as we read them. CO-RE finds each member's offset at load time. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct pid {
    unsigned int level;
    struct hlist_head tasks[4];
    struct upid numbers[1];
};

struct super_block {
    __u32 s_dev;
};

struct inode {
    unsigned long i_ino;
    long long i_size;
    __u32 i_generation;
    struct super_block *i_sb;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct mm_struct {
    struct file *exe_file;
    unsigned long exec_vm, start_stack;
};

typedef struct {
    int counter;
} atomic_t;

struct list_head {
    struct list_head *next;
};

struct signal_struct {
    struct list_head thread_head;
    atomic_t live;
    int nr_threads;
    struct pid *pids[4];
};

struct sigaction {
    void (*sa_handler)(int);
    unsigned long sa_flags;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

struct cfs_rq {
    int throttle_count;
    __u64 throttled_clock_pelt_time;
};

struct cfs_bandwidth {
    long long period;
    __u64 quota;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct thread_info {
    __u32 cpu;
};

struct sched_entity {
    __u64 exec_start;
    __u64 prev_sum_exec_runtime;
    __u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

typedef struct cpumask {
    unsigned long bits[1];
} cpumask_t;

struct timespec64 {
    long long tv_sec;
    long tv_nsec;
};

struct timens_offsets {
    struct timespec64 monotonic;
};

struct time_namespace {
    struct timens_offsets offsets;
};

struct nsproxy {
    struct time_namespace *time_ns;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    unsigned int ptrace;
    int on_cpu;
    bool throttled;
    struct sched_entity se;
    struct task_group *sched_task_group;
    cpumask_t cpus_mask;
    struct mm_struct *mm;
    int pid, tgid;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct hlist_node pid_links[4];
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    struct list_head thread_node;
    void *stack;
    unsigned long nvcsw;
    char comm[16];
};

struct uprobe_consumer {
    struct list_head cons_node;
};

struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop

#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 2
#define PF_EXITING 4
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3
