/*
 * Measuring one process. A thread of its own does that, so that measuring goes on, and ends on
 * time, while the caller is stuck on its output.
 */
#pragma once

#include "capture/session/process_tracker.h"
#include "capture/session/shared_bpf.h"
#include "model/aggregate/deltas.h"
#include "model/dump/dump.h"
#include "model/profile/profile.h"

/* One report, whole. A summary has no deltas. */
struct delivery {
    struct session_status status;
    struct snapshot snapshot;
    struct deltas deltas;
};

struct session;

/* Finds the process's runtime and reads its files, while BPF loads on other threads. */
struct session *session_open(const struct session_options *options, struct error *error);

/* Waits until BPF is loaded. Further sessions may share the result, if they are freed first. */
struct shared_bpf *session_await_load(struct session *session, struct error *error);

/* Begins to measure the process, or to wait for it to show a runtime. */
int session_attach(struct session *session, struct error *error);

/* session_open, session_await_load and session_attach. */
struct session *session_start(const struct session_options *options, struct error *error);
void session_free(struct session *session);

/* Readable when the state has changed since the last session_status. */
int session_news_fd(const struct session *session);
void session_status(struct session *session, struct session_status *status);

/* Prints the line that scripts wait for. */
void session_announce(const struct session_status *status, pid_t pid);

/* Sets the profile's command and runtime. */
void session_describe_profile(const struct session_status *status, struct profile *profile);

/* Stops measuring. What remains is the last interval and the summary. */
void session_end(struct session *session);

/* The session stops by itself at `time_ns`, even if the caller is stuck. */
void session_end_by(struct session *session, int64_t time_ns);

/* The session stops by itself if its process has shown no runtime. */
void session_end_unless_measuring(struct session *session);

/* Has the session check for a hold or new code. False if the session is over. */
bool session_look_again(struct session *session);

/* Taking the interval starts the next one. Release the snapshot with snapshot_release; its other
 * strings are in `status`. */
void session_snapshot(struct session *session, enum period period, struct session_status *status,
                      struct snapshot *snapshot);

/*
 * For a caller with many sessions, whom none of them may keep waiting. Each makes up its intervals
 * on its own thread. This takes the one that is ready, or gives NULL; until it is taken, the next
 * goes on growing. The summary comes last, once the session is over.
 */
struct delivery *session_collect(struct session *session);
void session_free_delivery(struct delivery *delivery);

/* Fills an empty dump with the workers and the unfinished fibers that have been seen so far. */
void session_dump_seen(struct session *session, struct dump *dump);
