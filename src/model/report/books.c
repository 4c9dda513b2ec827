#include "model/report/books.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/report/books_private.h"

#define TRIMMED_CLOSED_MAX 256
#define RANKED_CLOSED_MAX 1024

struct worker_entry {
    struct entry entry;
    char name[WORKER_NAME_SIZE];
};

struct books *books_new(enum mode mode, struct ranking ranking)
{
    struct books *books = xcalloc(1, sizeof *books);

    books->mode = mode;
    books->ranking = ranking;
    entry_init(&books->totals, 0, NULL);
    books->totals.is_group = true;
    return books;
}

static void free_entry(struct entry *entry)
{
    entry_release(entry);
    free(entry);
}

void books_free(struct books *books)
{
    if (!books)
        return;
    HASH_CLEAR(hh, books->group_by_name);
    vec_each (group, &books->lists[ROW_GROUP])
        free((char *)(*group)->name);
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (entry, &books->lists[kind])
            free_entry(*entry);
        free(books->lists[kind].items);
    }
    entry_release(&books->totals);
    free(books);
}

struct entry *books_totals(struct books *books)
{
    return &books->totals;
}

struct casebook *books_casebook(struct books *books)
{
    return &books->casebook;
}

static void *add_entry(struct books *books, enum row_kind kind, size_t size, uint64_t id)
{
    struct entry *entry = xcalloc(1, size);

    entry_init(entry, id, NULL);
    *vec_push(&books->lists[kind]) = entry;
    return entry;
}

struct entry *books_group(struct books *books, const char *name)
{
    struct group_entry *group = books->unnamed_group;

    if (name)
        HASH_FIND_STR(books->group_by_name, name, group);
    if (group)
        return &group->entry;

    group = add_entry(books, ROW_GROUP, sizeof *group, 0);
    group->entry.is_group = true;
    if (name) {
        group->entry.name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, books->group_by_name, group->entry.name, strlen(name), group);
    } else {
        books->unnamed_group = group;
    }
    return &group->entry;
}

void books_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live)
{
    struct group_entry *group = (struct group_entry *)entry;

    group->seen += seen;
    group->ended += ended;
    group->live_now += live;
}

void books_count_met(struct entry *entry)
{
    ((struct group_entry *)entry)->met++;
}

void books_count_moves(struct entry *entry, int64_t moved, bool is_revisited)
{
    struct group_entry *group = (struct group_entry *)entry;

    for (enum period period = 0; period < PERIODS; period++)
        group->moved[period] += moved;
    group->is_revisited |= is_revisited;
}

struct entry *books_add_fiber(struct books *books, uint64_t id)
{
    return add_entry(books, ROW_FIBER, sizeof(struct entry), id);
}

struct entry *books_add_worker(struct books *books, uint64_t tid)
{
    return add_entry(books, ROW_WORKER, sizeof(struct worker_entry), tid);
}

void books_name_worker(struct entry *entry, const char *name)
{
    struct worker_entry *worker = (struct worker_entry *)entry;

    snprintf(worker->name, sizeof worker->name, "%s", name);
    entry->name = worker->name;
}

int books_by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    if (a->tie_break != b->tie_break)
        return a->tie_break > b->tie_break ? -1 : 1;
    if (a->entry->id != b->entry->id)
        return a->entry->id < b->entry->id ? -1 : 1;
    return strcmp(a->entry->name ? a->entry->name : "", b->entry->name ? b->entry->name : "");
}

static size_t count_closed(const entries *list)
{
    size_t count = 0;

    vec_each (entry, list)
        count += (*entry)->is_closed;
    return count;
}

/* Returns how many entries had to go. */
static int64_t make_room(struct books *books, enum row_kind kind, size_t most)
{
    entries *list = &books->lists[kind];
    size_t closed = list->count > most ? count_closed(list) : 0, kept = 0;

    if (closed <= most)
        return 0;

    struct ranked *order = xcalloc(closed, sizeof *order), *next = order;
    vec_each (entry, list) {
        const int64_t *values = (*entry)->sums[PERIOD_RUN].values;
        if ((*entry)->is_closed)
            *next++ = (struct ranked){*entry, values[books->ranking.key], values[METRIC_RUN]};
        else
            list->items[kept++] = *entry;
    }
    qsort(order, closed, sizeof *order, books_by_rank);

    size_t staying = most / 2;
    for (size_t i = 0; i < closed; i++) {
        if (i < staying)
            list->items[kept++] = order[i].entry;
        else
            free_entry(order[i].entry);
    }
    list->count = kept;
    free(order);
    return (int64_t)(closed - staying);
}

void books_end_stretch(struct books *books, const struct stretch *stretch)
{
    struct stretch counted = *stretch;

    vec_each (entry, &books->lists[ROW_GROUP]) {
        struct group_entry *group = (struct group_entry *)*entry;
        group->live = group->live_now;
        group->live_now = 0;
    }
    counted.unlisted_fibers += make_room(books, ROW_FIBER, BOOKS_CLOSED_MAX);
    counted.unlisted_workers += make_room(books, ROW_WORKER, BOOKS_CLOSED_MAX);
    for (enum period period = 0; period < PERIODS; period++)
        coverage_add(&books->coverage[period], &counted);
}

void books_each_open(const struct books *books, enum row_kind kind,
                     void (*visit)(const struct entry *entry, void *context), void *context)
{
    vec_each (entry, &books->lists[kind])
        if (!(*entry)->is_closed)
            visit(*entry, context);
}

static size_t count_active_fibers(const struct books *books)
{
    size_t count = 0;

    vec_each (fiber, &books->lists[ROW_FIBER])
        count += (*fiber)->sums[PERIOD_RUN].is_active;
    return count;
}

/* A summary shows only the first few. Finished fibers far behind those need only be counted. */
static void drop_outranked(struct books *books)
{
    size_t top = books->ranking.top;

    if (top == 0 || top > RANKED_CLOSED_MAX / 4 ||
        count_closed(&books->lists[ROW_FIBER]) <= RANKED_CLOSED_MAX)
        return;

    size_t active = count_active_fibers(books);
    make_room(books, ROW_FIBER, RANKED_CLOSED_MAX);
    books->outranked_fibers += active - count_active_fibers(books);
}

void books_next_interval(struct books *books)
{
    drop_outranked(books);
    books->coverage[PERIOD_INTERVAL] = (struct coverage){0};
    entry_next_interval(&books->totals);
    books->casebook.rivals[PERIOD_INTERVAL].count = 0;
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (entry, &books->lists[kind]) {
            if (kind == ROW_FIBER)
                entry_outdate(*entry);
            else if (!(*entry)->is_closed || (*entry)->sums[PERIOD_INTERVAL].is_active)
                entry_next_interval(*entry);
        }
    }
    vec_each (entry, &books->lists[ROW_GROUP]) {
        struct group_entry *group = (struct group_entry *)*entry;
        group->met = group->ended = group->moved[PERIOD_INTERVAL] = 0;
    }
}

void books_trim(struct books *books)
{
    books->coverage[PERIOD_RUN].sum.unlisted_fibers +=
        make_room(books, ROW_FIBER, TRIMMED_CLOSED_MAX);
    books->coverage[PERIOD_RUN].sum.unlisted_workers +=
        make_room(books, ROW_WORKER, TRIMMED_CLOSED_MAX);
    entry_saturate(&books->totals);
    vec_each (group, &books->lists[ROW_GROUP])
        entry_saturate(*group);
}

const struct coverage *books_coverage(const struct books *books, enum period period)
{
    return &books->coverage[period];
}
