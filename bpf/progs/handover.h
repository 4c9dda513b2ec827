/*
 * Each hook is attached once, from the first object that was loaded with it. For a target of
 * another runtime, that program tail-calls the one of the same name in that runtime's object.
 */
#pragma once

#include "bpf/core/adapter.h"

/* By enum runtime_id. User space finds the map by its name, which is the program's with an s. */
#define HANDOVER_MAP(map) ARRAY(map, BPF_MAP_TYPE_PROG_ARRAY, __u32, RUNTIME_COUNT)

/* Returns only if the target is NULL, has this object's runtime, or has none. */
static __always_inline void hand_over(void *ctx, void *map, struct target *target)
{
    if (target && target->settings.runtime != THIS_RUNTIME)
        bpf_tail_call(ctx, map, target->settings.runtime);
}
