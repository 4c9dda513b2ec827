/* Follows one process through its images, into one aggregator. Not safe across threads. */
#pragma once

#include "capture/session/image.h"

/* The targets that one tracker can need at once. */
#define TRACKER_IMAGES 6

enum tracker_state {
    TRACKER_WAITING, /* for the process to show a runtime */
    TRACKER_MEASURING,
    TRACKER_ENDED,
    TRACKER_FAILED,
};

struct session_status {
    enum tracker_state state;
    struct error error; /* why the tracker failed, or has found no runtime */

    /* Of the last image that had a runtime. */
    char command[64], runtime_version[32];
    const char *runtime; /* NULL if none was ever found */
    bool has_agent, is_build_tool;
    bool has_lost_runtime; /* to an exec */
};

struct process_tracker {
    struct session_options setup;
    struct runtime *opened; /* read ahead of tracker_start, with its process; or NULL */
    struct session_status status;
    struct image *image;
    VEC(struct image *) past; /* until the kernel has let go of their probes */
    int pidfd;
    unsigned abilities;    /* of the last runtime */
    int64_t aggregated_ns; /* where the aggregator ends */
    int64_t start_ns, start_unix_ns;
};

/* `tracker` comes zeroed but for its first two members. Release the tracker even if this fails. */
int tracker_start(struct process_tracker *tracker, struct error *error);

/* Call at each doorbell, when `pidfd` is readable, and by the time returned. */
int64_t tracker_serve(struct process_tracker *tracker);

/* Brings the aggregator up to now. */
void tracker_poll(struct process_tracker *tracker);

/* The same, just after tracker_serve. */
void tracker_aggregate(struct process_tracker *tracker);

/* Is a short window of probes or hooks open? */
bool tracker_is_in_window(const struct process_tracker *tracker);

/* Hands an interval's report to a runtime that wants it. */
void tracker_show(const struct process_tracker *tracker, const struct snapshot *snapshot);

/* Closes the aggregator, and takes everything off the process. */
void tracker_end(struct process_tracker *tracker);
void tracker_release(struct process_tracker *tracker);
