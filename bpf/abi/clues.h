/* What findings need to know beyond the metrics. User space empties these as it reads them. */
#pragma once

#include <linux/types.h>

/* Parks are sorted by the spin that would have outlasted them. The last bucket has the rest. */
#define PARK_BUCKETS 7
#define PARK_SPINS_US              \
    {                              \
        5, 10, 20, 50, 100, 200, 0 \
    }

enum clue {
    /* Of a group. */
    CLUE_HELD_MAX_NS, /* the most CPU time in one long slice */
    CLUE_BLOCK_MAX_NS,
    CLUE_LONG_SLICES,
    CLUE_BURST_STOPS,
    CLUE_BURST_YIELDS,    /* those that left the fiber runnable */
    CLUE_QUEUED_CENSUSES, /* censuses that found one of its fibers queued */
    CLUE_UNMARKED_NS,     /* CPU time in samples that could not tell one slice from the next */
    GROUP_CLUES,

    /* Of a worker. */
    CLUE_SPAWNS = GROUP_CLUES,
    CLUE_EXITS,
    CLUE_QUEUE_REPORTS,
    CLUE_QUEUE_LENGTHS,
    CLUE_WAKEUPS,
    CLUE_WAKEUP_NS,
    CLUE_PARKS,
    CLUE_PARK_NS = CLUE_PARKS + PARK_BUCKETS,
    WORKER_CLUES = CLUE_PARK_NS + PARK_BUCKETS,

    /* Of a group, from user space. */
    CLUE_PROBE_NS = WORKER_CLUES, /* what probes added to its CPU time */
    CLUE_FIBERS_MET,              /* its fibers that were seen on a CPU */
    CLUE_SLOWED_HELD_MAX_NS,      /* takes CLUE_HELD_MAX_NS while we slow the target down */
    CLUES,
};

#define CLUE_IS_MAXIMUM(clue) ((clue) <= CLUE_BLOCK_MAX_NS || (clue) == CLUE_SLOWED_HELD_MAX_NS)

/* A process that had a CPU while a worker waited for it in mid-slice. */
struct rival_id {
    __u32 kernel_tgid; /* 0: none */
    __u32 pid;         /* in fiberprof's namespace; 0 if it is outside */
    char name[16];
};

#define RIVAL_SLOTS 64
struct rival_slot {
    struct rival_id id;
    __u64 taken_ns;
};

struct target_clues {
    __u64 long_slice_ns;
    __u32 preempts; /* see struct advice */
    __u32 censuses;
    struct rival_slot rivals[RIVAL_SLOTS];
};

struct worker_clues {
    __u64 values[WORKER_CLUES];
    __u64 woken_ns;
    __u64 sampled_held_ns, sampled_runtime_ns; /* of the slice that samples are following */
    __u32 is_sampled_long;
};
