/*
 * Measuring one process. A thread of its own does that, so that a caller who is stuck on its output
 * never keeps probes on the target.
 */
#pragma once

#include "capture/follower.h"
#include "model/dump.h"

struct session_options {
    pid_t pid;
    struct launch *launch; /* prepared, but not released; or NULL */
    struct governor_options governor;
    struct runtime_options runtime;
    struct ranking ranking;
    struct thresholds thresholds;
    struct stacks *stacks; /* NULL unless a profile is to be recorded */
    struct tracer *tracer; /* NULL unless a trace is */
};

struct session_status {
    enum follower_state state;
    struct error error; /* if it failed, or has no runtime */
    char command[64], runtime_version[32];
    const char *runtime; /* NULL if none was ever found */
    bool can_burst;
};

struct session;

struct session *session_start(const struct session_options *options, struct error *error);
void session_free(struct session *session);

/* Readable when the state has changed since the last session_status. */
int session_news_fd(const struct session *session);
void session_status(struct session *session, struct session_status *status);

/* Stops measuring. What remains is the last interval and the summary. */
void session_end(struct session *session);

/* Taking the interval starts the next one. Release the snapshot with snapshot_release; its other
 * strings are in `status`. */
void session_snapshot(struct session *session, enum period period, struct session_status *status,
                      struct snapshot *snapshot);

/* Fills an empty dump with the workers and the unfinished fibers that have been seen so far. */
void session_dump_seen(struct session *session, struct dump *dump);
