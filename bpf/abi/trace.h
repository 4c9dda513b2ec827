/* The events of a trace, as BPF hands them to user space. */
#pragma once

#include "bpf/abi/ring.h"

enum trace_section {
    SECTION_SCHED = 1 << 0,
    SECTION_OS = 1 << 1,
    SECTION_GC = 1 << 2,
    SECTION_ALLOC = 1 << 3,
    SECTION_CPU = 1 << 4,
};

/* What a record's `amount`, `other` and `word` hold. */
enum traced {
    TRACED_THREAD, /* amount: its id in its own namespace; it has a name, and no fiber */
    TRACED_SPAWN,  /* other: the parent */
    TRACED_READY,  /* other: the waker */
    TRACED_STEAL,  /* other: the victim, in its own namespace */
    TRACED_RUN,    /* amount: the time queued */
    TRACED_RESUME, /* word: the phase before */
    TRACED_STOP,   /* amount: the duration; word: the phase after, PHASE_NONE for an exit */
    TRACED_WORKER, /* amount: its queue's length; word: an enum worker_counter */
    TRACED_GAP,    /* amount: the duration; word: its phase */
    TRACED_GC,     /* amount: the duration; word: an enum gc_phase; other: `heap_kib` */
    TRACED_CALL,   /* amount: the duration, or 0; word: an enum traced_call, which tells `other` */
};

/* What a runtime does that the state machine has no use for. */
enum traced_call {
    CALL_ENQUEUE, /* other: the waker */
    CALL_EVENT_LOOP,
    CALL_SLEEP, /* other: the time asked for */
    CALL_YIELD,
    CALL_HEAP_RESIZE, /* other, here and in the next three: the size */
    CALL_MALLOC,
    CALL_MALLOC_ATOMIC,
    CALL_REALLOC,
    CALL_FREE,
};

enum trace_flag {
    TRACE_FLAG_NESTED = 1 << 0,
    TRACE_FLAG_PREEMPTED = 1 << 1,
    TRACE_FLAG_UNFINISHED = 1 << 2, /* the trace ended first */
};

/* Its time is that of the event's end. */
struct event_record {
    struct record_header header;
    union {
        struct {
            __u64 fiber;
            union {
                __u64 other;
                __u32 heap_kib[2]; /* before and after; 0 if unknown */
            };
        };
        char name[16];
    };
    __s64 amount; /* negative if unknown */
    __u32 tid;
    __u32 drops, sample_drops; /* the low bits of ring_drops, which put a loss in its place */
    __u16 group;
    __u16 cpu, next_cpu; /* each plus 1; 0 if unknown */
    __u8 what, word, flags;
    __u8 wait_reason; /* the runtime's own number; 0: none */
};

struct trace_filter {
    __u64 fiber; /* 0: all */
    __u64 min_duration_ns;
};
