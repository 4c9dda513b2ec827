/* What the cats-effect adapter's user-space half tells its BPF half. */
#pragma once

#include "bpf/abi/runtimes/jvm.h"

/* Each member that is named after a type and a field is that field's offset, or 0 if it has none.
 */
struct cats_config {
    struct jvm_config jvm; /* only what jvm_layout_find_threads() fills */
    __u32 thread_holder;   /* from JDK 19, the object that has a thread's status */
    __u32 thread_status;
    __u32 worker_parked, worker_blocking, worker_tick, worker_active, worker_queue;
    __u32 worker_pool, worker_index, worker_bypass, worker_external;
    __u32 parked_value, fiber_ring, ring_index;
    __u32 queue_head, queue_tail, queue_buffer, pool_state, state_value;
    __u32 external_lists, list_head, node_item, node_next;
    __u64 unparked_class; /* of `parked`'s value while the worker is up; 0 if that is a boolean */
    __u64 fiber_class;
    __u64 worker_class; /* 0 until a pool has started */
};
