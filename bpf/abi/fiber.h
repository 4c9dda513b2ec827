/* The records of fibers and of their groups. */
#pragma once

#include "bpf/abi/account.h"
#include "bpf/abi/finding_inputs.h"
#include "bpf/abi/group_key.h"

/* A table for a million fibers takes 16 MB and 50 ms to make, even empty. So there is a small one,
 * and user space adds the large one once this many fibers have found no row. */
#define FIBERS_MAX (1 << 17)
#define MORE_FIBERS_MAX (1 << 20)
#define MORE_FIBERS_AFTER 8192

struct group_lookup {
    __u64 target;
    struct group_key key;
};

struct group {
    __u32 target;
    __u32 histograms;
    struct group_key key;
    __u64 fibers_seen, fibers_ended;
    __u64 fibers_moved;            /* out of it, to another group */
    __u64 is_revisited;            /* a fiber may have come back, and so been seen twice */
    __s32 open_stays[PHASE_COUNT]; /* of each phase clock, rounded down to a STAYS_STEP */
    __u64 inputs[GROUP_INPUTS];
    struct account account;
};

/* One fiber's own figures. */
struct fiber_row {
    __u32 target;
    __u32 group;
    __u64 id;
    __u64 ref;
    __u64 done_ns; /* 0 while it lives */
    struct account account;
};

struct fiber_key {
    __u64 target;
    __u64 id;
};

/* What must be known of every live fiber, whether or not it has a row. */
struct fiber {
    __u64 state;      /* since when and in what phase; see fibers.h */
    __u64 carried_ns; /* the length so far of a slice that will go on at the next run */
    __u32 group;      /* 0 until the runtime has told its name */
    __u32 row;
    __u32 last_worker; /* a kernel thread id */
    union {
        __u32 early_steals; /* before it has a group */
        __u32 past_groups;  /* afterwards: a bit for each that it has left, by index modulo 32 */
    };
};
