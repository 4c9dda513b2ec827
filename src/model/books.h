/* All of one process's figures, summed from stretches into intervals and a summary. */
#pragma once

#include "model/entry.h"

/* Finished fibers, and finished workers, keep their entries up to this number. Beyond it, those
 * that rank lowest make room. */
#define BOOKS_CLOSED_MAX 12288

struct books;

struct books *books_new(enum mode mode, struct ranking ranking);
void books_free(struct books *books);

struct entry *books_totals(struct books *books);
struct casebook *books_casebook(struct books *books);

/* The group of that name, which may be NULL. It lasts as long as the books, as does its name. */
struct entry *books_group(struct books *books, const char *name);

/* In one stretch, a group met `seen` fibers for the first time, `ended` left it, and `live`
 * were known to be in it at the end. */
void books_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live);

/* These last until they are closed. A fiber's name must be that of a group. */
struct entry *books_add_fiber(struct books *books, uint64_t id);
struct entry *books_add_worker(struct books *books, uint64_t tid);
void books_name_worker(struct entry *entry, const char *name);

/* Follows the figures of each stretch. */
void books_end_stretch(struct books *books, const struct stretch *stretch);

/* Fills in the figures, quality and duration. The rows are the snapshot's own. */
void books_snapshot(const struct books *books, enum period period, struct snapshot *snapshot);
void books_next_interval(struct books *books);

/* Visits the entries that are not closed. */
void books_each_open(const struct books *books, enum row_kind kind,
                     void (*visit)(const struct entry *entry, void *context), void *context);
