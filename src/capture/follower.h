/* Follows one process through its images, into one set of books. Not safe across threads. */
#pragma once

#include "capture/image.h"

/* The targets that one follower can need at once. */
#define FOLLOWER_IMAGES 6

enum follower_state {
    FOLLOWER_WAITING, /* for a command that we started to show a runtime */
    FOLLOWER_MEASURING,
    FOLLOWER_ENDED,
    FOLLOWER_FAILED,
};

struct launch;

struct follower {
    struct image_setup setup;
    struct launch *launch; /* NULL for a process that was already running */
    enum follower_state state;
    struct error error; /* why it failed, or why it has no runtime */

    struct image *image;
    VEC(struct image *) past; /* until the kernel has let go of their probes */
    int pidfd;

    /* Of the last image that had a runtime. */
    char command[64], runtime_version[32];
    const char *runtime;
    unsigned abilities;
    int64_t booked_ns; /* where the books end */
    int64_t start_unix_ns;
};

/* `follower` comes zeroed but for `setup` and `launch`. Release it even if this fails. */
int follower_start(struct follower *follower, struct error *error);

/* Call at each doorbell, when `pidfd` is readable, and by the time that it returns. */
int64_t follower_serve(struct follower *follower);

/* Brings the books up to now. */
void follower_poll(struct follower *follower);

/* Closes the books, and takes everything off the process. */
void follower_end(struct follower *follower);
void follower_release(struct follower *follower);
