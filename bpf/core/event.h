/* What an adapter tells the state machine. */
#pragma once

#include <linux/types.h>

enum event_kind {
    EVENT_RUN,     /* a slice starts, and ends any that is open on this thread */
    EVENT_NEST,    /* a slice starts, and suspends any that is open until this one stops */
    EVENT_STOP,    /* the slice ends, and the fiber waits in `phase` */
    EVENT_PAUSE,   /* like STOP, but the fiber's next run goes on with the same slice */
    EVENT_EXIT,    /* the slice ends, and the fiber with it */
    EVENT_SPAWN,   /* a new fiber waits in `phase` */
    EVENT_READY,   /* a fiber can run again */
    EVENT_STEAL,   /* this worker took the fiber from another's queue */
    EVENT_REGROUP, /* the running fiber now belongs to the group that `ref` leads to */
    EVENT_WORKER,  /* this worker does what `counter` counts, if that is one */
    EVENT_GC,      /* phases of the collector end, and others begin; `id` is a fiber that runs it */
    EVENT_ALLOC,   /* only for traces */
};

/* As the wait before a run: the runtime times some waits, but has not timed this one. */
#define WAIT_UNTIMED (~0ULL)

struct event {
    __u64 id, ref; /* as in a snapshot */
    union {
        __s64 queue_len;
        __u64 other; /* a spawn's parent, a steal's victim as it knows itself, the size of an
                        allocation or of the heap, or the wait before a run if the runtime has
                        timed it */
    };
    /* For EVENT_WORKER, PHASE_SYSCALL is as in a snapshot, for the rest of the slice. */
    __u8 kind, phase, counter;
    __u8 is_preemption;
    __u8 wait_reason; /* the runtime's own number, which the adapter can put in words; 0: none */
    __u8 gc_ends, gc_begins; /* a bit for each enum gc_phase */
};
