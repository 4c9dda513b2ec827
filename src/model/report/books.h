/* All of one process's figures, summed from stretches into intervals and a summary. */
#pragma once

#include "model/report/entry.h"

/* Finished fibers, and finished workers, keep their entries up to this number. Beyond it, those
 * that rank lowest make room, and are counted as unlisted. */
#define BOOKS_CLOSED_MAX 12288

struct books;

struct books *books_new(enum mode mode, struct ranking ranking);
void books_free(struct books *books);

struct entry *books_totals(struct books *books);
struct casebook *books_casebook(struct books *books);

/* The group of that name, which may be NULL. It lasts as long as the books, as does its name. */
struct entry *books_group(struct books *books, const char *name);

/* In one stretch, a group met `seen` fibers for the first time, `ended` in it, and `live`
 * were known to be in it at the end. */
void books_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live);

/* One more of its fibers has done something in this interval. */
void books_count_met(struct entry *entry);

/* `moved` more left it for another group. Once any has come back, its fibers cannot be counted. */
void books_count_moves(struct entry *entry, int64_t moved, bool is_revisited);

#define WORKER_NAME_SIZE 64

/* These last until they are closed. A fiber's name must be that of a group. */
struct entry *books_add_fiber(struct books *books, uint64_t id);
struct entry *books_add_worker(struct books *books, uint64_t tid);
void books_name_worker(struct entry *entry, const char *name);

/* Follows the figures of each stretch. */
void books_end_stretch(struct books *books, const struct stretch *stretch);

/* Fills in the figures, quality and duration. The rows are the snapshot's own. */
void books_snapshot(const struct books *books, enum period period, struct snapshot *snapshot);
void books_next_interval(struct books *books);

/* For books that are kept for weeks, after books_next_interval: keeps only a few closed entries,
 * and makes unknown any sum of the run that could overflow. */
void books_trim(struct books *books);

const struct coverage *books_coverage(const struct books *books, enum period period);

/* Visits each group that had fibers or figures in the interval, or each worker. */
void books_each_in_interval(const struct books *books, enum row_kind kind,
                            void (*visit)(enum row_kind kind, const struct entry *entry,
                                          const int64_t values[METRIC_COUNT], void *context),
                            void *context);

/* Visits the entries that are not closed. */
void books_each_open(const struct books *books, enum row_kind kind,
                     void (*visit)(const struct entry *entry, void *context), void *context);
