/* What the Tokio adapter's user-space half tells its BPF half. */
#pragma once

#include "bpf/abi/tls.h"

/* All but the last follow a compare-and-exchange, which has succeeded if the zero flag is set. */
enum tokio_site {
    TOKIO_SITE_RUN, /* these four change a task's state */
    TOKIO_SITE_STOP,
    TOKIO_SITE_EXIT,
    TOKIO_SITE_WAKE,
    TOKIO_SITE_STEAL, /* steal_into2 moves the head of the victim's queue */
    TOKIO_SITE_SPAWN, /* Cell::new has filled in a task */
};

/* A cookie is a site, then the saved words of two registers: an address, and the new value. */
#define TOKIO_COOKIE(site, address, value) ((site) | (address) << 8 | (value) << 16)

/* task::state, the same from 1.24 on. A count of references follows. */
enum tokio_state {
    TOKIO_RUNNING = 1,
    TOKIO_COMPLETE = 2,
    TOKIO_NOTIFIED = 4,
    TOKIO_JOINED = 8,
    TOKIO_CANCELLED = 32,
    TOKIO_REFERENCE = 64,
    TOKIO_INITIAL_STATE = 3 * TOKIO_REFERENCE | TOKIO_JOINED | TOKIO_NOTIFIED,
};

/* task::core::Header, which is repr(C). */
struct tokio_header {
    __u64 state, queue_next, vtable;
};

/* The end of a vtable: where in a task its scheduler and its id are. */
struct tokio_offsets {
    __u64 scheduler, id;
};

/* task::raw::Vtable. */
struct tokio_vtable {
    __u64 poll, schedule, dealloc, try_read_output, drop_join_handle, drop_abort_handle, shutdown;
    __u64 trailer;
    struct tokio_offsets offsets;
};

/* Every scheduler is an Arc, except the blocking pool's, which is never of that size. */
#define TOKIO_IS_BLOCKING(offsets) ((offsets).id - (offsets).scheduler != 8)
#define TOKIO_ID_OFFSET_MAX 8192

#define TOKIO_QUEUE_SIZE 256
#define TOKIO_WORKER_TYPES_MAX 64
#define TOKIO_SCHEDULERS_MAX 16
#define TOKIO_BOXED_TYPES_MAX 64

/* A type of task whose future is a Box<dyn Future>. Its group is the vtable in that pointer. */
struct tokio_boxed_type {
    __u32 type;   /* as in worker_types */
    __u32 offset; /* of that vtable's address, in a task */
};

/* The way to the tick of a thread's scheduler, which moves on between polls. */
struct tokio_scheduler {
    __u64 schedule;    /* as in the vtables of its tasks */
    __s32 context_tls; /* the thread-local pointer to its Context */
    __u16 context_core, core_tick;
};

/* The first two are also the tags of scheduler::Context. */
enum tokio_flavour {
    TOKIO_CURRENT_THREAD,
    TOKIO_MULTI_THREAD,
    TOKIO_LOCAL_SET,
    TOKIO_FLAVOURS,
};

#define TOKIO_CONTEXT_WORDS 32
/* In the allocation of an Arc, queue::Inner has its head and its buffer, in either order, and then
 * its tail. */
#define TOKIO_QUEUE_TAIL 32
#define TOKIO_UNPARKED_SHIFT 16

/* The way from a thread to one flavour's queues. A LocalSet's Shared counts as a Handle. */
struct tokio_queues {
    __s32 context_tls;
    __u16 is_tagged;     /* both flavours use that variable, and a Context starts with its tag */
    __u16 context_owner; /* the Worker, or if `worker_handle` is 0, the Handle */
    __u16 worker_handle;
    __u16 context_core; /* 0 for a LocalSet */
    __u16 core_lifo, core_queue;
    __u16 own_deque; /* in place of those two: in the Core, or else in the Handle */
    __u16 inject_head, inject_length, idle; /* in the Handle */
    __u16 remote_deque;                     /* in place of those three */
    __u16 deferred;                         /* BPF finds it: see tokio_read_deferred */
};

/* How far a library's thread-local block lies above the place that each _tls counts from. */
#define TOKIO_BLOCK_OFFSET 64

/* That place, from what tls_base() gave. In the program it is the thread pointer. */
#define TOKIO_LOCALS(config, base) \
    ((base) && (config)->slot.kind != TLS_PROGRAM ? (base)-TOKIO_BLOCK_OFFSET : (base))

/* Addresses are in the process. Each _tls is from TOKIO_LOCALS, and 0 if there is none. */
struct tokio_config {
    struct tls_slot slot;
    __u64 first_vtable, last_vtable;
    __u64 first_constant, last_constant; /* between which any vtable lies */
    __s32 id_tls;
    __s32 has_id_tls;     /* the tag of the Option, where an id is not a NonZero */
    __s32 has_budget_tls; /* clear in block_in_place */
    __s32 queue_buffer;   /* in the allocation that holds a local queue */
    /* A Vec starts with its capacity and its buffer, which is this word. A VecDeque does too, and
     * has its head between those and its length. */
    __u32 buffer_word;
    /* The vtables of the tasks that are the workers, each as 1 + its distance from the first. */
    __u32 worker_types[TOKIO_WORKER_TYPES_MAX];
    struct tokio_boxed_type boxed_types[TOKIO_BOXED_TYPES_MAX];
    struct tokio_scheduler schedulers[TOKIO_SCHEDULERS_MAX];
    struct tokio_queues flavours[TOKIO_FLAVOURS];
};
