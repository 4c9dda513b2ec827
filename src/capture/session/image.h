/* One program image of a process: from the attach or an exec, to the next exec or the exit. */
#pragma once

#include "capture/budget/governor.h"
#include "capture/profile/stacks.h"
#include "capture/trace/tracer.h"

/* What all images of a process have in common. */
struct image_setup {
    struct loader *loader;
    struct aggregator *aggregator;
    struct stacks *stacks; /* may be NULL */
    struct tracer *tracer; /* likewise */
    struct governor_options governor;
    struct runtime_options runtime;
    struct thresholds thresholds;
    struct costs costs;
    pid_t pid;
    enum hold_policy holds;
    bool is_descendant; /* of the first process, so it is left alone if it is a build tool */
    int bell_fd;        /* see doorbell_route */
};

struct image {
    const struct image_setup *setup;
    struct target *target;
    struct process *process; /* NULL until it has been looked at */
    struct runtime *runtime; /* NULL until one has been found; so are the next two */
    struct reader *reader;
    struct governor *governor;
    struct probes ldso;
    int64_t start_ns;
    size_t modules_seen;
    int64_t rescans_paid_ns; /* when those so far will have been earned */
    bool is_build_tool;
    bool is_starting; /* it has a runtime that cannot be opened yet, so look again soon */
    struct costs costs;
};

/* Registers it, so that its end will be noticed. */
struct image *image_new(const struct image_setup *setup, struct error *error);

/* runtime_open, and a line for -v. */
enum open_result image_open_runtime(struct process *process, const struct runtime_options *options,
                                    struct runtime **out, struct error *error);

/* Starts measuring once it has a runtime. With `rescans`, it first looks for code that is new since
 * the last call, and sets the target's rescan_at_ns. */
int image_look(struct image *image, bool rescans, struct error *error);

/* Lets the adapter catch up with its runtime. Call at each doorbell. */
void image_refresh(struct image *image);

/* Returns at once, with nothing left on the target. */
void image_stop(struct image *image);

/* Has the kernel let go of all that image_stop took off, so that image_free will not wait? */
bool image_is_released(struct image *image);
void image_free(struct image *image);
