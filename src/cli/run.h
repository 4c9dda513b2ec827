/* What the commands that have a session share: a target, an output, and the reasons to stop. */
#pragma once

#include "capture/session/process_tree.h"
#include "cli/options.h"
#include "cli/output.h"
#include "target/proc/launch.h"

/* Probes that cost the target more than this share of its CPU time get a warning. */
#define RUN_COSTLY_PCT 10

struct run {
    const struct options *options;
    struct launch launch;
    pid_t pid; /* of the first process */
    struct session_options session_options;
    struct session *session;
    struct session_status status;
    bool is_announced; /* the first process is */
    bool has_begun;    /* any is */
    struct output output;
    int64_t start_ns, deadline_ns;
    bool is_output_closed;
    struct error error; /* the first failure */
    /* Optional. Called during run_wait when `request_fd` is readable, which run_end closes. */
    void (*on_request)(struct run *run);
    int request_fd;

    /* See cli/children.h. With a tree, the first process need not have a runtime. */
    struct process_tree *tree;    /* NULL unless children are followed */
    VEC(struct child *) children; /* those that are measured */
    bool has_measured_child, have_children_ended;
    struct error child_failure; /* the first */
    void (*on_child_end)(struct run *run, struct child *child);
    char *children_hint; /* if they are not followed, and some have a runtime */
};

/* Sets what the options of every command decide. */
void run_fill_session(const struct options *options, struct session_options *session);

/* Opens the output and the target: see session_open. `session` needs only the options that are the
 * command's own. Call run_open_process instead after your own invocation_begin. */
bool run_open(struct run *run, const struct options *options, struct session_options session);
bool run_open_process(struct run *run, pid_t pid, struct session_options session);

/* Returns once the BPF programs are loaded. */
bool run_await_load(struct run *run);

/* Returns once measuring has begun, and says so; false if it never will. */
bool run_attach(struct run *run);

/* run_open, run_await_load and run_attach. */
bool run_begin(struct run *run, const struct options *options, struct session_options session);

void run_start_clock(struct run *run);

/* Prints the line that scripts wait for. The first such call starts the clock. */
void run_announce(struct run *run, const struct session_status *status, pid_t pid);

/* True at `until_ns`; false as soon as it is time to stop. */
bool run_wait(struct run *run, int64_t until_ns);

/* Stops measuring every process. */
void run_stop(struct run *run);

/* If the output takes no more, it is time to stop. */
void run_flush(struct run *run);

/* Follows run_open in any case. Prints the failure, if any, and returns the exit code. */
int run_end(struct run *run);
