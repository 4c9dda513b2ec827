/* One program image of a process: from the attach or an exec, to the next exec or the exit. */
#pragma once

#include "capture/profile/stacks.h"
#include "capture/session/shared_bpf.h"
#include "capture/trace/tracer.h"

struct session_options {
    pid_t pid;
    struct launch *launch; /* prepared, but not released; NULL for a process that is running */
    struct governor_options governor;
    struct runtime_options runtime;
    struct ranking ranking;
    struct thresholds thresholds;
    struct stacks *stacks;         /* NULL unless a profile is to be recorded */
    struct tracer *tracer;         /* NULL unless a trace is */
    struct shared_bpf *shared_bpf; /* NULL: the session loads its own */
    enum hold_policy holds;        /* if there is no `launch` */
    bool awaits_runtime;           /* a process that shows no runtime is no failure */
    bool follows_children;         /* the session's own BPF is to serve a process tree */
    bool is_descendant;            /* of the first process; a build tool is then left alone */
    bool ends_at_exec;
    int64_t delivers_every_ns; /* 0: never; see session_collect */

    /* The session fills these in, in its own copy, which all its images share. */
    struct loader *loader;
    struct aggregator *aggregator;
    int bell_fd; /* see doorbell_route */
};

struct image {
    const struct session_options *setup;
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

/* Enters the process as a target, so that its exec or exit is noticed. */
struct image *image_new(const struct session_options *setup, struct error *error);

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
