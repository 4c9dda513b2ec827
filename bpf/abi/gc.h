/* What is kept about a target's garbage collector. */
#pragma once

#include <linux/types.h>

/* As include/fiberprof/probes.h numbers them. They overlap freely. */
enum gc_phase {
    GC_CYCLE,
    GC_PAUSE, /* the world is stopped, or stopping */
    GC_MARK,
    GC_SWEEP,
    GC_PHASES,
};

struct collector {
    __u64 since_ns[GC_PHASES]; /* 0 unless the phase is under way; whoever clears it ends it */
    __u64 phase_clocks[GC_PHASES];
    __u64 counts[GC_PHASES]; /* of beginnings */
    __u64 pause_max_ns;      /* user space resets it as it reads */
    __u64 resumed_ns;        /* when the last pause ended */
    __u32 stopper;           /* the kernel's id of the thread that began the last pause */
    __u32 is_followed;       /* the probes will stay, so a phase that begins is seen to end */

    /* For traces, as of the last event. Each is 0 unless the runtime tells it. */
    __u64 fiber, heap_bytes;
    __u64 first_heap_bytes; /* as the collection began */
};
