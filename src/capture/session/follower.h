/* Follows one process through its images, into one set of books. Not safe across threads. */
#pragma once

#include "capture/session/image.h"

/* The targets that one follower can need at once. */
#define FOLLOWER_IMAGES 6

enum follower_state {
    FOLLOWER_WAITING, /* for it to show a runtime */
    FOLLOWER_MEASURING,
    FOLLOWER_ENDED,
    FOLLOWER_FAILED,
};

struct launch;

struct follower {
    struct image_setup setup;
    struct launch *launch; /* NULL for a process that was already running */
    bool awaits_runtime;   /* it may show one later, or never */
    bool ends_at_exec;
    enum follower_state state;
    struct error error; /* why it failed, or why it has no runtime */

    struct image *image;
    VEC(struct image *) past; /* until the kernel has let go of their probes */
    int pidfd;

    /* Of the last image that had a runtime. */
    char command[64], runtime_version[32];
    const char *runtime;
    unsigned abilities;
    bool has_agent, is_build_tool;
    bool has_lost_runtime; /* to an exec */
    int64_t booked_ns;     /* where the books end */
    int64_t start_ns, start_unix_ns;
};

/* `follower` comes zeroed but for its first four members. Release it even if this fails. */
int follower_start(struct follower *follower, struct error *error);

/* Call at each doorbell, when `pidfd` is readable, and by the time returned. */
int64_t follower_serve(struct follower *follower);

/* Brings the books up to now. */
void follower_poll(struct follower *follower);

/* The same, for a caller who has just served it. */
void follower_book(struct follower *follower);

/* Is a short window of probes or hooks open? */
bool follower_is_in_window(const struct follower *follower);

/* Hands an interval's report to a runtime that wants it. */
void follower_show(const struct follower *follower, const struct snapshot *snapshot);

/* Closes the books, and takes everything off the process. */
void follower_end(struct follower *follower);
void follower_release(struct follower *follower);
