/* The watchpoints on one target's threads, for a runtime that has those in place of probe sites. */
#pragma once

#include "capture/collect/reader.h"

enum watchpoint_scope {
    WATCHPOINTS_NONE,
    WATCHPOINTS_WORKERS, /* the threads known to run fibers, which is enough for a burst */
    WATCHPOINTS_ALL,     /* also those that might, and each new one as it starts */
};

/* What has happened since the last watchpoints_take_counts. */
struct watchpoint_counts {
    int64_t interruptions; /* of running threads, to switch their watchpoints */
    int64_t late_workers;  /* that may have run fibers before they were watched */
};

struct watchpoints;

/* For the target and with the program of `probes`. */
struct watchpoints *watchpoints_new(const struct probes *probes, struct runtime *runtime,
                                    struct reader *reader);

/* These all take NULL, for a runtime with no watchpoints. */
void watchpoints_free(struct watchpoints *set);

void watchpoints_set_scope(struct watchpoints *set, enum watchpoint_scope scope);

/* Takes in the threads that have started. Call at each doorbell, and by the time returned. */
int64_t watchpoints_update(struct watchpoints *set);

/* Why some thread could not be watched, or NULL. */
const struct error *watchpoints_failure(const struct watchpoints *set);

struct watchpoint_counts watchpoints_take_counts(struct watchpoints *set);
