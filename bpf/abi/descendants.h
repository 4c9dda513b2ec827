/* Following the descendants of a process, and holding those that are loading code. Every pid here
 * is that of fiberprof's own namespace. */
#pragma once

#include <linux/types.h>

#define DESCENDANTS_MAX 16384
#define PLAIN_PROGRAMS_MAX 1024

/* The doorbell's number for news of a descendant that is no target. No target has index 0. */
#define DOORBELL_ARRIVALS 0

/* Whether a target is stopped, each time that it has loaded code, until that has been probed. */
enum hold_policy {
    HOLD_NEVER,
    HOLD_COMMAND,    /* we are its parent */
    HOLD_DESCENDANT, /* unless the stop could have other effects */
};

/* The value of a descendant in its map. */
enum descendant_flag {
    DESCENDANT_SEEN = 1,        /* without this, its next thread makes it an arrival */
    DESCENDANT_ELDER = 2,       /* it ran before we came, and is never held */
    DESCENDANT_NEW_PROGRAM = 4, /* since its last exec, it has not been found to have no runtime */
    DESCENDANT_THREADED = 8,    /* since then, it has started a thread while it was not measured */
};

/* An executable file. Inode numbers are reused, so the generation and size belong to it. */
struct program_id {
    __u64 inode, size;
    __u32 device, generation;
};

/* A descendant that user space has yet to look at. */
struct arrival {
    __u64 due_ns;              /* not before, since it is likely to exec or exit meanwhile */
    struct program_id program; /* zeros unless it was held at its exec */
};
