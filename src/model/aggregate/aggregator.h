/* The aggregator sums one process's poll periods into the current interval and the whole run. */
#pragma once

#include "model/aggregate/entry.h"

/* Finished fibers, and finished workers, keep their entries up to this number. Beyond it, those
 * that rank lowest make room, and are counted as unlisted. */
#define AGGREGATOR_CLOSED_MAX 12288

struct aggregator;

struct aggregator *aggregator_new(enum mode mode, struct ranking ranking);
void aggregator_free(struct aggregator *aggregator);

struct entry *aggregator_totals(struct aggregator *aggregator);
struct input_sums *aggregator_input_sums(struct aggregator *aggregator);

/* Finds or adds a group. `name` may be NULL. The entry and its name last as long as the
 * aggregator. */
struct entry *aggregator_group(struct aggregator *aggregator, const char *name);

/* A group's fibers in one poll period: `seen` for the first time, `ended`, and `live` at its
 * end. */
void aggregator_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live);

/* Counts one more of a group's fibers as active in this interval. */
void aggregator_count_met(struct entry *entry);

/* `moved` fibers left the group for another. If one has come back, the group has no count. */
void aggregator_count_moves(struct entry *entry, int64_t moved, bool is_revisited);

#define WORKER_NAME_SIZE 64

/* The entry lasts until the caller sets `is_closed`. A fiber's name must be that of a group. */
struct entry *aggregator_add_fiber(struct aggregator *aggregator, uint64_t id);
struct entry *aggregator_add_worker(struct aggregator *aggregator, uint64_t tid);
void aggregator_name_worker(struct entry *entry, const char *name);

/* Call after the poll period's figures have been added to the entries. */
void aggregator_end_poll(struct aggregator *aggregator, const struct poll_period *poll_period);

/* Adds what all rows' evidence of a poll period is relative to. */
void aggregator_observe(struct aggregator *aggregator, const struct sources *sources,
                        const struct activity *activity, metric_set inferred);

/* Fills in the figures, quality and duration. The rows are the snapshot's own. */
void aggregator_snapshot(const struct aggregator *aggregator, enum period period,
                         struct snapshot *snapshot);
void aggregator_next_interval(struct aggregator *aggregator);

/* For a daemon, after aggregator_next_interval: drops most closed entries, and makes any sum of the
 * run that could overflow unknown. */
void aggregator_trim(struct aggregator *aggregator);

const struct coverage *aggregator_coverage(const struct aggregator *aggregator, enum period period);

/* Visits the entries that are not closed. */
void aggregator_each_open(const struct aggregator *aggregator, enum row_kind kind,
                          void (*visit)(const struct entry *entry, void *context), void *context);
