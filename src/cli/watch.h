/* What the commands that have a session share: a target, an output, and the reasons to stop. */
#pragma once

#include "capture/session/process_tree.h"
#include "cli/options.h"
#include "cli/output.h"
#include "target/proc/launch.h"

/* Probes that cost the target more than this share of its CPU time get a warning. */
#define WATCH_COSTLY_PCT 10

struct watch {
    const struct options *options;
    struct launch launch;
    pid_t pid; /* of the first process */
    struct session *session;
    struct session_status status;
    bool is_announced; /* the first process is */
    bool has_begun;    /* any is */
    struct output output;
    int64_t start_ns, deadline_ns;
    bool is_output_closed;
    struct error error; /* the first failure */
    /* Optional. Called during watch_wait when `request_fd` is readable, which watch_end closes. */
    void (*on_request)(struct watch *watch);
    int request_fd;

    /* See cli/children.h. With a tree, the first process need not have a runtime. */
    struct process_tree *tree;    /* NULL unless children are followed */
    VEC(struct child *) children; /* those that are measured */
    bool has_measured_child, have_children_ended;
    struct error child_failure; /* the first */
    void (*on_child_end)(struct watch *watch, struct child *child);
    char *children_hint; /* if they are not followed, and some have a runtime */
};

/* Sets what the options of every command decide. */
void watch_fill_session(const struct options *options, struct session_options *session);

/* Returns once measuring has begun, and says so; false if it never will. `session` needs only the
 * options that are the command's own. */
bool watch_begin(struct watch *watch, const struct options *options,
                 struct session_options session);

/* The same, for a command that has called invocation_begin itself, with the watch's output. */
bool watch_attach(struct watch *watch, pid_t pid, struct session_options session);

/* Prints the line that scripts wait for. The first such call starts the clock. */
void watch_announce(struct watch *watch, const struct session_status *status, pid_t pid);

/* True at `until_ns`; false as soon as it is time to stop. */
bool watch_wait(struct watch *watch, int64_t until_ns);

/* Stops measuring every process. */
void watch_stop(struct watch *watch);

/* If the output takes no more, it is time to stop. */
void watch_flush(struct watch *watch);

/* Follows watch_begin in any case. Prints the failure, if any, and returns the exit code. */
int watch_end(struct watch *watch);
