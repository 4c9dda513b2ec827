#include "model/books.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "model/casebook.h"

struct group_entry {
    struct entry entry;
    int64_t seen, ended, live, live_now; /* fibers: of the run, the interval, and the stretch */
    UT_hash_handle hh;
};

struct worker_entry {
    struct entry entry;
    char name[16];
};

typedef VEC(struct entry *) entries;

struct books {
    enum mode mode;
    struct ranking ranking;
    struct coverage coverage[PERIODS];
    struct entry totals;
    struct casebook casebook;
    entries lists[ROW_KINDS];
    struct group_entry *group_by_name, *unnamed_group;
};

struct ranked {
    struct entry *entry;
    int64_t key, tie_break;
};

struct books *books_new(enum mode mode, struct ranking ranking)
{
    struct books *books = xcalloc(1, sizeof *books);

    books->mode = mode;
    books->ranking = ranking;
    entry_init(&books->totals, 0, NULL);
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

    snprintf(worker->name, sizeof worker->name, "%.15s", name);
    entry->name = worker->name;
}

static int by_rank(const void *left, const void *right)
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

/* Returns how many entries had to go. */
static int64_t make_room(struct books *books, enum row_kind kind)
{
    entries *list = &books->lists[kind];
    size_t closed = 0, kept = 0;

    if (list->count <= BOOKS_CLOSED_MAX)
        return 0;
    vec_each (entry, list)
        closed += (*entry)->is_closed;
    if (closed <= BOOKS_CLOSED_MAX)
        return 0;

    struct ranked *order = xcalloc(closed, sizeof *order), *next = order;
    vec_each (entry, list) {
        const int64_t *values = (*entry)->sums[PERIOD_RUN].values;
        if ((*entry)->is_closed)
            *next++ = (struct ranked){*entry, values[books->ranking.key], values[METRIC_RUN]};
        else
            list->items[kept++] = *entry;
    }
    qsort(order, closed, sizeof *order, by_rank);

    size_t staying = BOOKS_CLOSED_MAX / 2;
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
    counted.unlisted_fibers += make_room(books, ROW_FIBER);
    make_room(books, ROW_WORKER);
    for (enum period period = 0; period < PERIODS; period++)
        coverage_add(&books->coverage[period], &counted);
}

/* The fibers that were in a group at some time in the period. */
static int64_t count_fibers(const struct books *books, const struct entry *entry,
                            enum period period)
{
    const struct group_entry *group = (const struct group_entry *)entry;
    const struct coverage *coverage = &books->coverage[period];
    const struct sums *sums = &entry->sums[period];
    int64_t count = period == PERIOD_RUN ? group->seen : group->ended + group->live;

    if (coverage_is_exact(coverage) || coverage->sum.duration_ns == 0)
        return count;

    /* Not every fiber was met, but together they lived this long. */
    int64_t life_ns = 0;
    static const enum metric parts[] = {METRIC_RUN, METRIC_QUEUED, METRIC_PARKED};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        life_ns += sums->values[parts[i]] > 0 ? sums->values[parts[i]] : 0;
    int64_t mean = (life_ns + coverage->sum.duration_ns / 2) / coverage->sum.duration_ns;
    if (mean > count)
        count = mean;
    return count == 0 && sums->is_active ? 1 : count;
}

static int64_t value_of(const struct books *books, enum row_kind kind, const struct entry *entry,
                        enum period period, metric_set known, enum metric metric)
{
    if (kind == ROW_GROUP && metric == METRIC_FIBERS)
        return count_fibers(books, entry, period);

    int64_t value = entry_value(entry, period, known, metric);
    /* Between bursts a fiber can run unseen, so that none of its slices was met proves nothing. */
    if (kind == ROW_FIBER && metric == METRIC_SLICES && value == 0 &&
        !coverage_is_exact(&books->coverage[period]))
        return UNKNOWN;
    return value;
}

static void fill_row(const struct books *books, enum row_kind kind, const struct entry *entry,
                     enum period period, metric_set known, struct row *row)
{
    row->id = entry->id;
    row->name = entry->name ? xstrdup(entry->name) : NULL;
    row->state = entry->state;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        row->values[metric] = value_of(books, kind, entry, period, known, metric);
}

/* Sorts, and returns how many of them are among the first `top`. */
static size_t keep_first(struct ranked *order, size_t count, size_t top)
{
    qsort(order, count, sizeof *order, by_rank);
    return count < top ? count : top;
}

static void fill_rows(const struct books *books, enum row_kind kind, enum period period,
                      struct rows *rows)
{
    metric_set known = coverage_known(&books->coverage[period], kind);
    size_t all = books->lists[kind].count, top = books->ranking.top, count = 0;
    bool is_cut = false;

    if (kind == ROW_WORKER || top == 0 || top > all)
        top = all;
    struct ranked *order = xcalloc(2 * top + 1, sizeof *order);
    vec_each (entry, &books->lists[kind]) {
        bool has_fibers = kind == ROW_GROUP && count_fibers(books, *entry, period) > 0;
        if (!(*entry)->sums[period].is_active && !has_fibers)
            continue;
        rows->total++;
        order[count] = (struct ranked){
            *entry,
            value_of(books, kind, *entry, period, known, books->ranking.key),
            (*entry)->sums[period].values[METRIC_RUN],
        };
        /* Of thousands of fibers, most lose to the last of the leaders and need no sorting. */
        if (!is_cut || by_rank(&order[count], &order[top - 1]) < 0)
            count++;
        if (count > 2 * top) {
            count = keep_first(order, count, top);
            is_cut = true;
        }
    }
    count = keep_first(order, count, top);
    for (size_t i = 0; i < count; i++)
        fill_row(books, kind, order[i].entry, period, known, vec_push(&rows->shown));
    free(order);
}

static void fill_suspect(const struct books *books, enum row_kind kind, const struct entry *entry,
                         enum period period, metric_set known, struct suspect *suspect)
{
    casebook_describe(entry, period, suspect);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        suspect->values[metric] = value_of(books, kind, entry, period, known, metric);
}

/* Only a group whose queueing must be inferred from its yields needs this. */
static int64_t count_fibers_met(const struct books *books, const struct entry *group,
                                enum period period)
{
    int64_t count = 0;

    vec_each (fiber, &books->lists[ROW_FIBER])
        count += (*fiber)->name == group->name && (*fiber)->sums[period].is_active &&
                 (*fiber)->sums[period].values[METRIC_CPU] > 0;
    return count;
}

static void fill_clues(const struct books *books, enum period period, struct clues *clues)
{
    metric_set known = coverage_known(&books->coverage[period], ROW_GROUP);

    casebook_snapshot(&books->casebook, period, clues);
    vec_each (entry, &books->lists[ROW_GROUP]) {
        if (!(*entry)->sums[period].is_active)
            continue;

        struct suspect *group = vec_push(&clues->groups);
        fill_suspect(books, ROW_GROUP, *entry, period, known, group);
        if (group->values[METRIC_QUEUED] == UNKNOWN &&
            group->clues[CLUE_BURST_YIELDS] >= CLUES_BURST_STOPS_MIN)
            group->clues[CLUE_FIBERS_MET] = count_fibers_met(books, *entry, period);
    }
    known = coverage_known(&books->coverage[period], ROW_WORKER);
    vec_each (entry, &books->lists[ROW_WORKER]) {
        if ((*entry)->sums[period].is_active)
            fill_suspect(books, ROW_WORKER, *entry, period, known, vec_push(&clues->workers));
    }
}

void books_snapshot(const struct books *books, enum period period, struct snapshot *snapshot)
{
    const struct coverage *coverage = &books->coverage[period];

    snapshot->is_summary = period == PERIOD_RUN;
    snapshot->duration_ns = coverage->sum.duration_ns;
    snapshot->quality = coverage_quality(coverage, books->mode);
    snapshot->gc = coverage_gc(coverage);
    fill_row(books, ROW_TOTALS, &books->totals, period, coverage_known(coverage, ROW_TOTALS),
             &snapshot->totals);
    snapshot->totals.values[METRIC_FIBERS] = 0;
    vec_each (group, &books->lists[ROW_GROUP])
        snapshot->totals.values[METRIC_FIBERS] += count_fibers(books, *group, period);
    fill_rows(books, ROW_GROUP, period, &snapshot->groups);
    fill_rows(books, ROW_FIBER, period, &snapshot->fibers);
    fill_rows(books, ROW_WORKER, period, &snapshot->workers);
    fill_clues(books, period, &snapshot->clues);
}

void books_each_open(const struct books *books, enum row_kind kind,
                     void (*visit)(const struct entry *entry, void *context), void *context)
{
    vec_each (entry, &books->lists[kind])
        if (!(*entry)->is_closed)
            visit(*entry, context);
}

void books_next_interval(struct books *books)
{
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
    vec_each (group, &books->lists[ROW_GROUP])
        ((struct group_entry *)*group)->ended = 0;
}
