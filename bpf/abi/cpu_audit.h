/* What the CPU audit's BPF programs share with user space. */
#pragma once

#include <linux/types.h>

enum audit_state {
    AUDIT_FREE,
    AUDIT_OFF_CPU,
    AUDIT_ON_CPU,
    AUDIT_DEAD
};

/* One thread. The sums run from when it was first seen until `settled_ns`. */
struct audit_record {
    __u32 version; /* odd while the scheduler's hooks write */
    __u32 state;
    __u32 tid, parent_tid;
    __u64 born_ns; /* 0 if that was before we came */
    char name[16];

    __u64 on_cpu_ns;
    __u64 queue_clock_ns; /* the same stays, by the run queue's clock */
    __u64 steal_ns, irq_excluded_ns;
    __u64 hardirq_ns, softirq_ns, teardown_ns;
    __u64 switches, parks;
    __u64 runtime_ns; /* the kernel's own sum, from the thread's birth */

    __u64 settled_ns, seen_clock_ns, seen_steal_ns, seen_irq_ns;
    __u64 exit_from_ns, hardirq_from_ns, softirq_from_ns;
};
