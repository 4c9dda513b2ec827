#include "model/aggregate/aggregator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/aggregate/aggregator_private.h"
#include "model/aggregate/figures.h"

#define TRIMMED_CLOSED_MAX 256
#define RANKED_CLOSED_MAX 1024

struct worker_entry {
    struct entry entry;
    char name[WORKER_NAME_SIZE];
};

struct aggregator *aggregator_new(enum mode mode, struct ranking ranking)
{
    struct aggregator *aggregator = xcalloc(1, sizeof *aggregator);

    aggregator->mode = mode;
    aggregator->ranking = ranking;
    entry_init(&aggregator->totals, 0, NULL);
    aggregator->totals.has_pools = true;
    return aggregator;
}

static void free_entry(struct entry *entry)
{
    entry_release(entry);
    free(entry);
}

void aggregator_free(struct aggregator *aggregator)
{
    if (!aggregator)
        return;
    HASH_CLEAR(hh, aggregator->group_by_name);
    vec_each (group, &aggregator->lists[ROW_GROUP])
        free((char *)(*group)->name);
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (entry, &aggregator->lists[kind])
            free_entry(*entry);
        free(aggregator->lists[kind].items);
    }
    entry_release(&aggregator->totals);
    free(aggregator);
}

struct entry *aggregator_totals(struct aggregator *aggregator)
{
    return &aggregator->totals;
}

struct input_sums *aggregator_input_sums(struct aggregator *aggregator)
{
    return &aggregator->input_sums;
}

static void *add_entry(struct aggregator *aggregator, enum row_kind kind, size_t size, uint64_t id)
{
    struct entry *entry = xcalloc(1, size);

    entry_init(entry, id, NULL);
    *vec_push(&aggregator->lists[kind]) = entry;
    return entry;
}

struct entry *aggregator_group(struct aggregator *aggregator, const char *name)
{
    struct group_entry *group = aggregator->unnamed_group;

    if (name)
        HASH_FIND_STR(aggregator->group_by_name, name, group);
    if (group)
        return &group->entry;

    group = add_entry(aggregator, ROW_GROUP, sizeof *group, 0);
    group->entry.has_pools = true;
    if (name) {
        group->entry.name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, aggregator->group_by_name, group->entry.name, strlen(name), group);
    } else {
        aggregator->unnamed_group = group;
    }
    return &group->entry;
}

void aggregator_count_fibers(struct entry *entry, int64_t seen, int64_t ended, int64_t live)
{
    struct group_entry *group = (struct group_entry *)entry;

    group->seen += seen;
    group->ended += ended;
    group->live_now += live;
}

void aggregator_count_met(struct entry *entry)
{
    ((struct group_entry *)entry)->met++;
}

void aggregator_count_moves(struct entry *entry, int64_t moved, bool is_revisited)
{
    struct group_entry *group = (struct group_entry *)entry;

    for (enum period period = 0; period < PERIODS; period++)
        group->moved[period] += moved;
    group->is_revisited |= is_revisited;
}

struct entry *aggregator_add_fiber(struct aggregator *aggregator, uint64_t id)
{
    return add_entry(aggregator, ROW_FIBER, sizeof(struct entry), id);
}

struct entry *aggregator_add_worker(struct aggregator *aggregator, uint64_t tid)
{
    struct entry *entry = add_entry(aggregator, ROW_WORKER, sizeof(struct worker_entry), tid);

    entry->has_pools = true;
    return entry;
}

void aggregator_name_worker(struct entry *entry, const char *name)
{
    struct worker_entry *worker = (struct worker_entry *)entry;

    snprintf(worker->name, sizeof worker->name, "%s", name);
    entry->name = worker->name;
}

int aggregator_by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    for (size_t i = 0; i < ARRAY_SIZE(a->rank); i++) {
        if (a->rank[i] != b->rank[i])
            return a->rank[i] > b->rank[i] ? -1 : 1;
    }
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

/* Drops the lowest-ranking closed entries if there are too many. Returns how many it dropped. */
static int64_t make_room(struct aggregator *aggregator, enum row_kind kind, size_t most)
{
    entries *list = &aggregator->lists[kind];
    size_t closed = list->count > most ? count_closed(list) : 0, kept = 0;

    if (closed <= most)
        return 0;

    struct ranked *order = xcalloc(closed, sizeof *order), *next = order;
    struct period_figures all;
    figures_of_period(&all, aggregator, PERIOD_RUN);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->is_closed) {
            next->entry = list->items[i];
            figures_rank(&all, kind, i, aggregator->ranking.key, next++->rank);
        }
    }
    free(all.groups);
    vec_each (entry, list) {
        if (!(*entry)->is_closed)
            list->items[kept++] = *entry;
    }
    qsort(order, closed, sizeof *order, aggregator_by_rank);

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

void aggregator_end_poll(struct aggregator *aggregator, const struct poll_period *poll_period)
{
    vec_each (entry, &aggregator->lists[ROW_GROUP]) {
        struct group_entry *group = (struct group_entry *)*entry;
        group->live = group->live_now;
        group->live_now = 0;
    }
    for (enum period period = 0; period < PERIODS; period++)
        coverage_add(&aggregator->coverage[period], poll_period);

    int64_t fibers = make_room(aggregator, ROW_FIBER, AGGREGATOR_CLOSED_MAX);
    int64_t workers = make_room(aggregator, ROW_WORKER, AGGREGATOR_CLOSED_MAX);
    for (enum period period = 0; period < PERIODS; period++) {
        aggregator->coverage[period].sum.unlisted_fibers += fibers;
        aggregator->coverage[period].sum.unlisted_workers += workers;
    }
}

void aggregator_observe(struct aggregator *aggregator, const struct sources *sources,
                        const struct activity *activity, metric_set inferred)
{
    for (enum period period = 0; period < PERIODS; period++)
        basis_add(&aggregator->bases[period], sources, activity, inferred);
    if (sources->mode == EFFECTIVE_BURST && !(sources->abilities & SHOWS_CURRENT_FIBER))
        aggregator->unattributed = aggregator_group(aggregator, "(unattributed)");
}

void aggregator_each_open(const struct aggregator *aggregator, enum row_kind kind,
                          void (*visit)(const struct entry *entry, void *context), void *context)
{
    vec_each (entry, &aggregator->lists[kind])
        if (!(*entry)->is_closed)
            visit(*entry, context);
}

static size_t count_active_fibers(const struct aggregator *aggregator)
{
    size_t count = 0;

    vec_each (fiber, &aggregator->lists[ROW_FIBER])
        count += (*fiber)->sums[PERIOD_RUN].is_active;
    return count;
}

/* A summary shows only the first few. Finished fibers far behind those need only be counted. */
static void drop_outranked(struct aggregator *aggregator)
{
    size_t top = aggregator->ranking.top;

    if (top == 0 || top > RANKED_CLOSED_MAX / 4 ||
        count_closed(&aggregator->lists[ROW_FIBER]) <= RANKED_CLOSED_MAX)
        return;

    size_t active = count_active_fibers(aggregator);
    make_room(aggregator, ROW_FIBER, RANKED_CLOSED_MAX);
    aggregator->outranked_fibers += active - count_active_fibers(aggregator);
}

void aggregator_next_interval(struct aggregator *aggregator)
{
    int64_t interval_ns = aggregator->coverage[PERIOD_INTERVAL].sum.duration_ns;

    drop_outranked(aggregator);
    basis_next_interval(&aggregator->bases[PERIOD_INTERVAL], interval_ns);
    aggregator->coverage[PERIOD_INTERVAL] = (struct coverage){0};
    entry_next_interval(&aggregator->totals, interval_ns);
    aggregator->input_sums.competitors[PERIOD_INTERVAL].count = 0;
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (entry, &aggregator->lists[kind]) {
            if (kind == ROW_FIBER && !(*entry)->has_pools)
                entry_outdate(*entry);
            else if (!(*entry)->is_closed || (*entry)->sums[PERIOD_INTERVAL].is_active)
                entry_next_interval(*entry, interval_ns);
        }
    }
    vec_each (entry, &aggregator->lists[ROW_GROUP]) {
        struct group_entry *group = (struct group_entry *)*entry;
        group->met = group->ended = group->moved[PERIOD_INTERVAL] = 0;
    }
}

void aggregator_trim(struct aggregator *aggregator)
{
    aggregator->coverage[PERIOD_RUN].sum.unlisted_fibers +=
        make_room(aggregator, ROW_FIBER, TRIMMED_CLOSED_MAX);
    aggregator->coverage[PERIOD_RUN].sum.unlisted_workers +=
        make_room(aggregator, ROW_WORKER, TRIMMED_CLOSED_MAX);
    entry_saturate(&aggregator->totals);
    vec_each (group, &aggregator->lists[ROW_GROUP])
        entry_saturate(*group);
}

const struct coverage *aggregator_coverage(const struct aggregator *aggregator, enum period period)
{
    return &aggregator->coverage[period];
}
