/* Every worker and fiber of a process, as plain data. Its strings are untrusted. */
#pragma once

#include "base/intern.h"
#include "base/stack_status.h"
#include "bpf/abi/phase.h"
#include "model/group_pattern.h"
#include "model/report/snapshot.h"

#define DUMP_FRAMES_MAX 512

struct dump_filter {
    uint64_t fiber; /* 0: all */
    struct group_pattern group;
};

struct dump_frame {
    const char *function;
    const char *file; /* NULL if unknown */
    int64_t line;
};

/* What the fibers of one cluster have in common. Its pointers come from dump_text and dump_frame,
 * so equal traits are equal bytes. Any may be NULL. */
struct dump_traits {
    const char *name, *reason;
    const struct dump_frame *creator;
    enum phase phase; /* PHASE_NONE if unknown */
    enum stack_status stack_status;
    size_t frame_count;
    const struct dump_frame *frames[DUMP_FRAMES_MAX]; /* only `frame_count` are stored */
};

struct dump_fiber {
    uint64_t id;
    uint64_t parent; /* 0 if unknown */
    pid_t worker;    /* 0 if none, or unknown */
    uint32_t cluster;
};

struct dump_cluster {
    const struct dump_traits *traits;
    size_t count;
    const struct dump_fiber *fibers; /* by id, once the dump is finished */
};

struct dump_worker {
    pid_t tid;
    const char *name;
    uint64_t fiber;    /* 0 if none, or unknown */
    int64_t queue_len; /* or UNKNOWN */
    uint64_t *queue;   /* the dump's to free; NULL if only the length is known */
};

/* Zeroed but for `filter`, it is empty. */
struct dump {
    struct dump_filter filter;
    pid_t pid;
    const char *command, *runtime, *runtime_version;
    int64_t start_unix_ns, duration_ns;
    bool is_seen_only; /* it holds the fibers that were met while watching */
    bool lacks_workers;
    uint64_t unread_fibers; /* UNKNOWN if there is no telling */
    const char *omission;   /* then a sentence on why, or NULL */

    VEC(struct dump_worker) workers;
    VEC(struct dump_fiber) fibers;
    VEC(struct dump_cluster) clusters;
    size_t in_state[FIBER_DONE];
    struct intern texts, frames, traits;
};

/* The dump's own copies. NULL stays NULL. */
const char *dump_text(struct dump *dump, const char *text);
const struct dump_frame *dump_frame(struct dump *dump, const char *function, const char *file,
                                    int line);

/* Whether a fiber passes the filter. An exact match of the name discards earlier pattern
 * matches. */
bool dump_wants(struct dump *dump, uint64_t id, const char *name);
void dump_add_fiber(struct dump *dump, struct dump_fiber fiber, const struct dump_traits *traits);
size_t dump_memory_bytes(const struct dump *dump);

/* Orders the clusters, the largest first, and the workers by id. Nothing can be added after it. */
void dump_finish(struct dump *dump);
void dump_release(struct dump *dump);

enum fiber_state dump_state(enum phase phase);

/* The key under parked_by, or NULL if a fiber in that phase is not parked. */
extern const char *const dump_wait_keys[PHASE_NONE + 1];
