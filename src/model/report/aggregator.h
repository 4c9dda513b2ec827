/* All of one process's figures, summed from poll periods into intervals and a summary. */
#pragma once

#include "model/report/entry.h"

/* Finished fibers, and finished workers, keep their entries up to this number. Beyond it, those
 * that rank lowest make room, and are counted as unlisted. */
#define AGGREGATOR_CLOSED_MAX 12288

struct aggregator;

struct aggregator *aggregator_new(enum mode mode, struct ranking ranking);
void aggregator_free(struct aggregator *aggregator);

struct entry *aggregator_totals(struct aggregator *aggregator);
struct input_sums *aggregator_input_sums(struct aggregator *aggregator);

/* The group of that name, which may be NULL. It lasts as long as the aggregator, as does its name.
 */
struct entry *aggregator_group(struct aggregator *aggregator, const char *name);

/* In one poll period, a group met `seen` fibers for the first time, `ended` in it, and `live`
 * were known to be in it at the end. */
void aggregator_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live);

/* One more of its fibers has done something in this interval. */
void aggregator_count_met(struct entry *entry);

/* `moved` more left it for another group. Once any has come back, its fibers cannot be counted. */
void aggregator_count_moves(struct entry *entry, int64_t moved, bool is_revisited);

#define WORKER_NAME_SIZE 64

/* These last until they are closed. A fiber's name must be that of a group. */
struct entry *aggregator_add_fiber(struct aggregator *aggregator, uint64_t id);
struct entry *aggregator_add_worker(struct aggregator *aggregator, uint64_t tid);
void aggregator_name_worker(struct entry *entry, const char *name);

/* Follows the figures of each poll period. */
void aggregator_end_poll(struct aggregator *aggregator, const struct poll_period *poll_period);

/* Fills in the figures, quality and duration. The rows are the snapshot's own. */
void aggregator_snapshot(const struct aggregator *aggregator, enum period period,
                         struct snapshot *snapshot);
void aggregator_next_interval(struct aggregator *aggregator);

/* For an aggregator that is kept for weeks, after aggregator_next_interval: keeps only a few closed
 * entries, and makes unknown any sum of the run that could overflow. */
void aggregator_trim(struct aggregator *aggregator);

const struct coverage *aggregator_coverage(const struct aggregator *aggregator, enum period period);

/* Visits each group that had fibers or figures in the interval, or each worker. */
void aggregator_each_in_interval(const struct aggregator *aggregator, enum row_kind kind,
                                 void (*visit)(enum row_kind kind, const struct entry *entry,
                                               const int64_t values[METRIC_COUNT], void *context),
                                 void *context);

/* Visits the entries that are not closed. */
void aggregator_each_open(const struct aggregator *aggregator, enum row_kind kind,
                          void (*visit)(const struct entry *entry, void *context), void *context);
