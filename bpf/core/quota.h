/* A task's CPU quota, as the scheduler has it, which no cgroup namespace can hide. */
#pragma once

#include "bpf/core/maps.h"

#define CGROUP_DEPTH_MAX 16

/* Lowers the quota to that of one cgroup, and returns its parent. Past the root, each read gives 0.
 * Global, so that it is verified once. */
__noinline __u64 limit_quota(__u64 *tightest, __u64 address)
{
    struct task_group *group = (void *)address;
    __u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
    __u64 period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);

    if (tightest && quota_ns < period_ns && quota_ns * QUOTA_ONE_CORE / period_ns < *tightest)
        *tightest = quota_ns * QUOTA_ONE_CORE / period_ns;
    return (__u64)BPF_CORE_READ(group, parent);
}

/* Sets the tightest quota of the task's cgroup and those above it. */
static __always_inline void read_quota(struct target *target, struct task_struct *task)
{
    __u64 tightest = QUOTA_ONE_CORE;

    if (bpf_core_field_exists(task->sched_task_group) &&
        bpf_core_field_exists(struct cfs_bandwidth, quota)) {
        __u64 group = (__u64)BPF_CORE_READ(task, sched_task_group);

        UNROLLED
        for (int depth = 0; depth < CGROUP_DEPTH_MAX; depth++)
            group = limit_quota(&tightest, group);
    }
    target->news.quota = tightest;
    target->settings.wants_quota = false;
}
