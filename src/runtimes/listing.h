/* A runtime's workers and fibers as an adapter finds them in memory, handed over one by one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/stack_status.h"
#include "bpf/abi/phase.h"

#define LISTED_FRAMES_MAX 256
#define LISTED_UNKNOWN UINT64_MAX
/* What list() returns, having listed nothing, if this process's fibers can only be watched. */
#define LISTING_UNAVAILABLE 1

/* Thread ids are what gettid() gives in the target. Pointers hold until the callback returns. */
struct listed_worker {
    uint64_t tid;
    const char *name;      /* NULL for the kernel's */
    uint64_t fiber;        /* 0 if it has none */
    bool has_queue;        /* false if that could not be read */
    const uint64_t *queue; /* fibers' ids, the next to run first */
    size_t queue_len;
};

struct listed_fiber {
    uint64_t id;
    uint64_t parent;     /* 0 if unknown */
    uint64_t worker_tid; /* 0 if it is on none */
    enum phase phase;
    const char *reason;    /* the runtime's own word for a wait, or NULL */
    uint64_t name_address; /* as in a group_key */
    const char *name;      /* in its place, unless NULL */
    uint64_t creator;      /* for locate(), as are the frames; 0 if unknown */
    enum stack_status stack_status;
    const uint64_t *frames; /* the innermost first */
    size_t frame_count;
};

/* The caller makes this the first member of its own state. */
struct listing {
    void (*add_worker)(struct listing *listing, const struct listed_worker *worker);
    void (*add_fiber)(struct listing *listing, const struct listed_fiber *fiber);
    /* Asked every few hundred fibers. */
    bool (*must_stop)(struct listing *listing);

    /* For the adapter to fill. */
    uint64_t unread_fibers; /* at most this many were left out; or LISTED_UNKNOWN */
    bool lacks_workers;     /* some or all of them */
    const char *omission;   /* with LISTED_UNKNOWN: a constant sentence on why, or NULL */
};
