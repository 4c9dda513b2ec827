/* A task's CPU quota, as the scheduler has it, which no cgroup namespace can hide. */
#pragma once

#include "bpf/core/maps.h"

#define CGROUP_DEPTH_MAX 16

/* Sets the tightest quota of the task's cgroup and those above it. */
static __always_inline void read_quota(struct target *target, struct task_struct *task)
{
    __u64 tightest = QUOTA_ONE_CORE;

    if (bpf_core_field_exists(task->sched_task_group) &&
        bpf_core_field_exists(struct cfs_bandwidth, quota)) {
        struct task_group *group = task->sched_task_group;

        /* Past the root, each read gives 0. */
        UNROLLED
        for (int depth = 0; depth < CGROUP_DEPTH_MAX; depth++) {
            __u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
            __u64 period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
            __u64 share = quota_ns < period_ns ? quota_ns * QUOTA_ONE_CORE / period_ns : tightest;

            tightest = share < tightest ? share : tightest;
            group = BPF_CORE_READ(group, parent);
        }
    }
    target->news.quota = tightest;
    target->settings.wants_quota = false;
}
