/* Carries one target's figures from BPF's tables into the aggregator. */
#pragma once

#include "capture/kernel/targets.h"
#include "model/aggregate/aggregator.h"
#include "model/estimate/sources.h"

struct reader;

enum poll_kind {
    POLL_WINDOW, /* after a window: of the fibers, only those that it or a sample met are read */
    POLL_FULL,
    POLL_LAST,
};

/* Also gives the target its "(other)" group. */
struct reader *reader_new(struct loader *loader, struct target *target, struct runtime *runtime,
                          struct aggregator *aggregator);

/* Puts the target's records back. BPF must be done with them. */
void reader_free(struct reader *reader);

/* What the runtime has counted so far is from before our time. */
void reader_skip_history(struct reader *reader);

/* The target's threads, by number from 0, and then NULL. The numbers hold until the next poll. */
struct worker *reader_thread(struct reader *reader, size_t number);

/* Names the groups that are new. That can need the target's memory, so it should not wait. */
void reader_name_groups(struct reader *reader);

/* A module may lie where another did, so groups that go by an address in it get named anew. */
void reader_forget_groups_in(struct reader *reader, const struct module *module);

/* The index of each group that has been named, by number from 0, and then 0. */
uint32_t reader_group(const struct reader *reader, size_t number);

/* The name of a group of this target, or NULL. It lasts as long as the aggregator. */
const char *reader_group_name(struct reader *reader, uint32_t index);

/* Whether the collector's probes are there to stay. Off, it ends the phases under way. */
void reader_follow_gc(struct reader *reader, bool on);

/* Reads the poll period that has just ended. */
void reader_poll(struct reader *reader, const struct sources *sources, enum poll_kind kind);
