/*
 * A session for each descendant of a process, all on one shared_bpf. A thread of its own
 * starts them, so that a caller who is stuck on its output keeps no process held.
 */
#pragma once

#include "capture/session/session.h"

/* How many descendants can be measured at once. */
#define TREE_MEASURED_MAX 96

struct child {
    pid_t pid;
    struct session *session;
    struct session_status status; /* as of the last news */
    bool is_announced;            /* the caller's */

    struct program_id program;
    int64_t started_ns;
    bool is_measured;
};

/* What was not measured. */
struct tree_omissions {
    size_t missed;        /* ran threads and ended, before they could be searched for a runtime */
    bool has_late_starts; /* some descendant could not be held */
    size_t lost;          /* for lack of room */
    struct error failure; /* of the first that could not be looked at */
};

struct process_tree;

/* Once the first session has loaded `shared_bpf`. Attach that session next, then start the tree. */
struct process_tree *process_tree_open(const struct session_options *first,
                                       struct shared_bpf *shared_bpf, struct error *error);
int process_tree_start(struct process_tree *tree, struct session *first, struct error *error);

/* Readable while process_tree_next_news has some. */
int process_tree_news_fd(const struct process_tree *tree);

/* A child that has shown a runtime, or has ended or failed, with its `status` renewed; or NULL.
 * Those that end with nothing to tell are dropped on the way. */
struct child *process_tree_next_news(struct process_tree *tree);
void process_tree_drop(struct process_tree *tree, struct child *child);

/* As session_end_by and session_end, for all of them. Each child then has news of its end. */
void process_tree_end_by(struct process_tree *tree, int64_t time_ns);
void process_tree_end(struct process_tree *tree);

/* Once it has ended. */
const struct tree_omissions *process_tree_omissions(const struct process_tree *tree);

/* After the first process's session has been freed. */
void process_tree_close(struct process_tree *tree);
