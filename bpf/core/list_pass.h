/* One look at some of the fibers in a runtime's own list. */
#pragma once

#include "bpf/core/adapter.h"

struct list_pass {
    struct target *target;
    struct task_struct *task;
    __u64 list, length; /* as runtime_list gave them */
    __u64 count;        /* of the fibers to look at, besides the planned picks */
};

/* False if the target's request needs no pass, or none can be made from this thread. Any thread
 * will do, but one that is exiting has no memory to read. */
static __always_inline bool list_pass_begin(struct list_pass *pass)
{
    struct fiber_scan *request = &pass->target->fiber_scan;

    if (request->is_done)
        return false;
    pass->length = runtime_list(pass->target, pass->task, &pass->list);
    pass->count = pass->length > request->next ? pass->length - request->next : 0;
    if (pass->count > request->limit)
        pass->count = request->limit;
    return pass->length;
}

/* After the planned picks, the rest of the list is cut into `count` ranges, and each step picks at
 * random from its own. */
static __always_inline struct list_pick list_pick(struct list_pass *pass, __u32 step)
{
    struct fiber_scan *request = &pass->target->fiber_scan;

    if (step < request->planned)
        return request->picks[step % LIST_PICKS_MAX];

    __u64 range = step - request->planned, rest = pass->length - request->next;
    __u64 first = range * rest / pass->count, fibers = (range + 1) * rest / pass->count - first;
    return (struct list_pick){request->next + first + bpf_get_prandom_u32() % fibers, fibers};
}

/* Are indices from the last pass still in use? Then the list must keep its order. */
static __always_inline bool fiber_scan_goes_on(struct target *target)
{
    return target->fiber_scan.is_seeding && target->fiber_scan.next && !target->fiber_scan.is_done;
}
