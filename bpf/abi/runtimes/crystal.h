/* What the Crystal adapter's user-space half tells its BPF half. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/phase.h"

/* A probe's cookie. Each is at its function's entry unless noted. */
enum crystal_site {
    /* These end a slice. The second operand is the number of words from the stack pointer to a
     * return address on the way to the fiber's own code. */
    CRYSTAL_SITE_SWITCH,   /* Fiber.swapcontext(old context, new context) */
    CRYSTAL_SITE_LOOP,     /* event_base_loop, or a call of epoll_wait */
    CRYSTAL_SITE_ISOLATED, /* an isolated context waits, on its fiber's stack */
    CRYSTAL_SITE_DEQUEUED, /* after Scheduler#quick_dequeue?, if that gave the current fiber */
    /* A fiber may go on with no switch. The first operand may be CRYSTAL_CONDITIONAL. */
    CRYSTAL_SITE_LOOP_EXIT, /* on the way out of the loop, if the fiber is next in the queue */
    CRYSTAL_SITE_RESUME,    /* on the way out of the scheduler, unless it has made one */
    /* The first operand is the register that has the fiber. */
    CRYSTAL_SITE_ENQUEUE,     /* Crystal::Scheduler.enqueue */
    CRYSTAL_SITE_DEQUE_STORE, /* in its inlined Deque#push; the second operand has the buffer */
    CRYSTAL_SITE_QUEUE_PUSH,  /* Runnables#push, or Isolated#enqueue_impl */
    CRYSTAL_SITE_LIST_PUSH,   /* Fiber::List#push, or within an inlined copy */
    /* Runnables#grab has copied fibers to the end of this thread's queue. */
    CRYSTAL_SITE_GRABBED,   /* after its call */
    CRYSTAL_SITE_EXCHANGED, /* after an inlined copy's exchange; the first operand has the new head
                             */
    CRYSTAL_SITE_GC_EVENT,  /* where libgc would call its hook; the first operand is the event */
    /* For traces only. */
    CRYSTAL_SITE_HEAP_RESIZE, /* likewise */
    CRYSTAL_SITE_TIMER,       /* event_add(event, timeout) */
    CRYSTAL_SITE_SLEEP,       /* EventLoop::Polling#sleep(seconds, nanoseconds) */
    CRYSTAL_SITE_POLLED,      /* after a call of epoll_wait */
    CRYSTAL_SITE_ENQUEUE_EXIT,
    CRYSTAL_SITE_MALLOC, /* these four are in the order of enum traced_call */
    CRYSTAL_SITE_MALLOC_ATOMIC,
    CRYSTAL_SITE_REALLOC,
    CRYSTAL_SITE_FREE,
    CRYSTAL_SITE_HEAP_EXIT, /* of any of these four, or of a function that they jump to */
};

#define CRYSTAL_COOKIE_SITE 0xff
#define CRYSTAL_COOKIE_STEPPED 0x10000
#define CRYSTAL_COOKIE(site, first, second) ((site) | (__u32)(first) << 8 | (__u32)(second) << 17)
#define CRYSTAL_CONDITIONAL 0x10 /* plus the condition code under which the hit counts */
#define CRYSTAL_FIRST_OPERAND(cookie) ((__u8)((cookie) >> 8))
#define CRYSTAL_SECOND_OPERAND(cookie) ((__s32)(cookie) >> 17)

/* In a group's address: the rest is that of a String, and not of a fiber's block. */
#define CRYSTAL_STRING (1ULL << 62)

/* libgc's GC_EventType. Each event that begins something is followed by the one that ends it. */
enum crystal_gc_event {
    CRYSTAL_GC_START = 0,
    CRYSTAL_GC_MARK_START = 1,
    CRYSTAL_GC_MARK_END = 2,
    CRYSTAL_GC_RECLAIM_START = 3,
    CRYSTAL_GC_RECLAIM_END = 4,
    CRYSTAL_GC_END = 5,
    CRYSTAL_GC_PRE_STOP_WORLD = 6,
    CRYSTAL_GC_POST_START_WORLD = 9,
};

/* Crystal keeps no reason for a wait, so it is told by who called the scheduler. */
enum crystal_wait {
    CRYSTAL_WAIT_UNKNOWN,
    CRYSTAL_WAIT_YIELD,
    CRYSTAL_WAIT_SLEEP,
    CRYSTAL_WAIT_IO,
    CRYSTAL_WAIT_MUTEX,
    CRYSTAL_WAIT_CHANNEL,
    CRYSTAL_WAIT_SELECT,
    CRYSTAL_WAIT_IDLE, /* it is no fiber of the program, but a thread or a scheduler at rest */
    CRYSTAL_WAITS,
};

static inline enum phase crystal_wait_phase(__u32 wait)
{
    return wait == CRYSTAL_WAIT_YIELD                                    ? PHASE_QUEUED
           : wait == CRYSTAL_WAIT_SLEEP                                  ? PHASE_TIMER
           : wait == CRYSTAL_WAIT_IO                                     ? PHASE_IO
           : wait == CRYSTAL_WAIT_MUTEX                                  ? PHASE_LOCK
           : wait == CRYSTAL_WAIT_CHANNEL || wait == CRYSTAL_WAIT_SELECT ? PHASE_CHANNEL
                                                                         : PHASE_OTHER;
}

/* What a thread is doing with its current fiber. */
enum crystal_activity {
    CRYSTAL_RUNS,
    CRYSTAL_RUNS_ALONE, /* a sleep now would hold up no other fiber for long */
    CRYSTAL_HOSTS_LOOP, /* its fiber waits, and lends it a stack */
    CRYSTAL_SCHEDULES,  /* its fiber is the runtime's */
};

/* A return address on the way from a fiber's own code to the switch or the event loop. */
struct crystal_return {
    __u32 address;     /* in the file */
    __u16 frame_bytes; /* to the next return address on the stack; 0 if that tells no more */
    __u8 wait;         /* overrules those of the frames within, unless it is unknown */
    __u8 is_from_loop; /* the call is the one in which the thread sleeps */
};

#define CRYSTAL_NO_RETURN 0xffffffffU
#define CRYSTAL_RETURNS_BITS 9
#define CRYSTAL_RETURNS_MAX (1 << CRYSTAL_RETURNS_BITS)
#define CRYSTAL_WAIT_FRAMES_MAX 12

/* GC_get_heap_size gives the first of these less the second. */
struct crystal_heap {
    __u64 base;        /* in the process; 0 if unknown */
    __u32 is_indirect; /* `base` is where a pointer to the base is */
    __u32 size, unmapped;
};

/* The fields to follow from a Thread; 0 ends them. Each release of Crystal has moved something. */
#define CRYSTAL_PATH_MAX 3
struct crystal_path {
    __u32 fields[CRYSTAL_PATH_MAX];
};

/* Fiber::ExecutionContext::Runnables(N) */
#define CRYSTAL_RING_SIZE 256

/* From here on, a member that starts with a class's name is an instance variable's offset. */
struct crystal_contexts {
    __u32 thread_scheduler; /* 0 if the program has no execution contexts */
    __u32 scheduler_loop_fiber, scheduler_tick, scheduler_queue, scheduler_global_queue;
    __u32 scheduler_syscall; /* 0 if unknown */
    __u32 isolated_fiber, isolated_waiting;
    __u32 queue_head, queue_tail, queue_buffer;
    __u32 global_head, global_size, fiber_list_next;
};

/* A block that calls the one which its closure holds, as that of WaitGroup#spawn does. */
#define CRYSTAL_WRAPPERS_MAX 4
struct crystal_wrapper {
    __u64 block; /* in the process */
    __u32 closure_block;
};

struct crystal_config {
    __u64 bias;
    __u64 fibers;     /* the address, in the process, of the pointer to their list */
    __s32 tls_offset; /* of Thread.current, from the thread pointer */
    __u32 list_head;
    struct crystal_path to_current;
    struct crystal_path to_queue, to_event_base; /* each empty unless Crystal::Scheduler has it */
    __u32 deque_start, deque_size, deque_capacity, deque_buffer;
    __u32 fiber_context, fiber_stack_top, fiber_resumable;
    __u32 fiber_name, fiber_alive, fiber_proc, fiber_next;
    __u32 string_size, string_bytes;
    __u32 base_running_loop, base_microseconds; /* in libevent's struct event_base */
    __u32 saved_fp, saved_argument,
        saved_ip; /* from the stack top of a fiber that is not running */
    struct crystal_contexts contexts;
    struct crystal_wrapper wrappers[CRYSTAL_WRAPPERS_MAX];
    struct crystal_heap heap;
    /* By rising address, and filled up with CRYSTAL_NO_RETURN. */
    struct crystal_return returns[CRYSTAL_RETURNS_MAX];
};
