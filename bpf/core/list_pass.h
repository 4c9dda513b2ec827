/* One look at some of the fibers in a runtime's own list. */
#pragma once

#include "bpf/core/adapter.h"

struct list_pass {
    struct target *target;
    struct task_struct *task;
    __u64 list, length; /* as runtime_list gave them */
    __u64 count;        /* of the fibers to look at */
};

struct list_pick {
    __u64 index;
    __u64 fibers; /* that it stands for */
};

/* The list is cut into `count` ranges, and each step picks at random from its own. */
static __always_inline struct list_pick list_pick(struct list_pass *pass, __u32 step)
{
    __u64 first = step * pass->length / pass->count;
    __u64 fibers = (step + 1) * pass->length / pass->count - first;

    return (struct list_pick){first + bpf_get_prandom_u32() % fibers, fibers};
}

/* Are indices from the last pass still in use? Then the list must keep its order. */
static __always_inline bool fiber_scan_goes_on(struct target *target)
{
    return target->fiber_scan.is_seeding && target->fiber_scan.next && !target->fiber_scan.is_done;
}
