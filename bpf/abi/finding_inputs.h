/* What findings need to know beyond the metrics. User space empties these as it reads them. */
#pragma once

#include <linux/types.h>

/* Parks are sorted by the spin that would have outlasted them. The last bucket has the rest. */
#define PARK_BUCKETS 7
#define PARK_SPINS_US              \
    {                              \
        5, 10, 20, 50, 100, 200, 0 \
    }

enum finding_input {
    /* Of a group. */
    INPUT_HELD_MAX_NS, /* the most CPU time in one long slice */
    INPUT_BLOCK_MAX_NS,
    INPUT_LONG_SLICES,
    INPUT_BURST_STOPS,
    INPUT_BURST_REQUEUES, /* those that left the fiber runnable */
    INPUT_UNMARKED_NS,    /* CPU time in samples that could not tell one slice from the next */
    GROUP_INPUTS,

    /* Of a worker. */
    INPUT_SPAWNS = GROUP_INPUTS,
    INPUT_EXITS,
    INPUT_QUEUE_REPORTS,
    INPUT_QUEUE_LENGTHS,
    INPUT_WAKEUPS,
    INPUT_WAKEUP_NS,
    INPUT_PARKS,
    INPUT_PARK_NS = INPUT_PARKS + PARK_BUCKETS,
    WORKER_INPUTS = INPUT_PARK_NS + PARK_BUCKETS,

    /* Of a group, from user space. */
    INPUT_PROBE_NS = WORKER_INPUTS, /* what probes added to its CPU time */
    INPUT_FIBERS_MET,               /* its fibers that were seen on a CPU */
    INPUT_SLOWED_HELD_MAX_NS,       /* takes INPUT_HELD_MAX_NS while we slow the target down */
    INPUT_COUNT,
};

#define INPUT_IS_MAXIMUM(input) \
    ((input) <= INPUT_BLOCK_MAX_NS || (input) == INPUT_SLOWED_HELD_MAX_NS)

/* A process that had a CPU while a worker waited for it in mid-slice. */
struct competitor_id {
    __u32 kernel_tgid; /* 0: none */
    __u32 pid;         /* in fiberprof's namespace; 0 if it is outside */
    char name[16];
};

#define COMPETITOR_SLOTS 64
struct competitor_slot {
    struct competitor_id id;
    __u64 taken_ns;
};
