/* The watchpoints on one target's threads, for a runtime that has those in place of probe sites. */
#pragma once

#include "capture/collect/reader.h"

enum watch_scope {
    WATCH_NONE,
    WATCH_WORKERS, /* the threads known to run fibers, which is enough for a burst */
    WATCH_ALL,     /* also those that might, and each new one as it starts */
};

/* What has happened since the last watches_take_news. */
struct watch_news {
    int64_t interruptions; /* of running threads, to switch their watchpoints */
    int64_t late_workers;  /* that may have run fibers before they were watched */
};

struct watches;

/* For the target and with the program of `probes`. */
struct watches *watches_new(const struct probes *probes, struct runtime *runtime,
                            struct reader *reader);

/* These all take NULL, for a runtime with no watchpoints. */
void watches_free(struct watches *watches);

void watches_set_scope(struct watches *watches, enum watch_scope scope);

/* Takes in the threads that have started. Call at each doorbell, and by the time returned. */
int64_t watches_tend(struct watches *watches);

/* Why some thread could not be watched, or NULL. */
const struct error *watches_failure(const struct watches *watches);

struct watch_news watches_take_news(struct watches *watches);
