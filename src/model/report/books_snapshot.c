/* Reading the books: which entries make a report's rows, and which of their sums may be shown. */
#include <stdlib.h>

#include "model/report/books_private.h"

/* The fibers that were in a group at some time in the period. For the total, one that has moved
 * counts only in its last group. */
static int64_t count_fibers(const struct books *books, const struct entry *entry,
                            enum period period, bool is_for_total)
{
    const struct group_entry *group = (const struct group_entry *)entry;
    const struct coverage *coverage = &books->coverage[period];
    const struct sums *sums = &entry->sums[period];
    int64_t count =
        period == PERIOD_RUN ? group->seen - group->moved[period] : group->ended + group->live;

    if (!is_for_total && group->is_revisited)
        return UNKNOWN;
    if (!is_for_total)
        count += group->moved[period];
    if (coverage_is_exact(coverage) || coverage->sum.duration_ns == 0)
        return count;

    /* With the probes off, a fiber that is on no worker is not known to be live. */
    if (period == PERIOD_INTERVAL && !group->moved[period] && group->met > count)
        count = group->met;

    /* Not every fiber was met, but together they lived this long. */
    int64_t life_ns = 0;
    static const enum metric parts[] = {METRIC_RUN, METRIC_QUEUED, METRIC_PARKED};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        life_ns += sums->values[parts[i]] > 0 ? sums->values[parts[i]] : 0;
    int64_t mean = (life_ns + coverage->sum.duration_ns / 2) / coverage->sum.duration_ns;
    if (mean > count)
        count = mean;
    return count == 0 && sums->is_active && !group->moved[period] ? 1 : count;
}

static bool can_count_fibers(const struct books *books, enum period period)
{
    const struct stretch *sum = &books->coverage[period].sum;

    return !sum->known[ROW_GROUP] || sum->known[ROW_GROUP] & METRIC_BIT(METRIC_FIBERS);
}

static int64_t value_of(const struct books *books, enum row_kind kind, const struct entry *entry,
                        enum period period, metric_set known, enum metric metric)
{
    if (kind == ROW_GROUP && metric == METRIC_FIBERS)
        return can_count_fibers(books, period) ? count_fibers(books, entry, period, false)
                                               : UNKNOWN;

    int64_t value = entry_value(entry, period, known, metric);
    if (value == ENTRY_SATURATED)
        return UNKNOWN;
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
    if (kind == ROW_GROUP && row->values[METRIC_SLICE_P50] != UNKNOWN) {
        row->slice_lengths = xcalloc(1, sizeof *row->slice_lengths);
        *row->slice_lengths = (*entry->lengths)[period][HISTOGRAM_SLICE];
    }
}

/* Sorts, and returns how many of them are among the first `top`. */
static size_t keep_first(struct ranked *order, size_t count, size_t top)
{
    qsort(order, count, sizeof *order, books_by_rank);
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
        bool has_fibers = kind == ROW_GROUP && count_fibers(books, *entry, period, true) > 0;
        if (!(*entry)->sums[period].is_active && !has_fibers)
            continue;
        rows->total++;
        order[count] = (struct ranked){
            *entry,
            value_of(books, kind, *entry, period, known, books->ranking.key),
            (*entry)->sums[period].values[METRIC_RUN],
        };
        /* Of thousands of fibers, most lose to the last of the leaders and need no sorting. */
        if (!is_cut || books_by_rank(&order[count], &order[top - 1]) < 0)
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
    clues->known = known;
    clues->slowed_ns = books->coverage[period].sum.slowed_ns;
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
        snapshot->totals.values[METRIC_FIBERS] += count_fibers(books, *group, period, true);
    if (!can_count_fibers(books, period))
        snapshot->totals.values[METRIC_FIBERS] = UNKNOWN;
    fill_rows(books, ROW_GROUP, period, &snapshot->groups);
    fill_rows(books, ROW_FIBER, period, &snapshot->fibers);
    if (period == PERIOD_RUN)
        snapshot->fibers.total += books->outranked_fibers;
    fill_rows(books, ROW_WORKER, period, &snapshot->workers);
    fill_clues(books, period, &snapshot->clues);
}

void books_each_in_interval(const struct books *books, enum row_kind kind,
                            void (*visit)(enum row_kind kind, const struct entry *entry,
                                          const int64_t values[METRIC_COUNT], void *context),
                            void *context)
{
    metric_set known = coverage_known(&books->coverage[PERIOD_INTERVAL], kind);
    int64_t values[METRIC_COUNT];

    vec_each (entry, &books->lists[kind]) {
        if (kind == ROW_GROUP && !(*entry)->sums[PERIOD_INTERVAL].is_active &&
            count_fibers(books, *entry, PERIOD_INTERVAL, true) <= 0)
            continue;
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            values[metric] = value_of(books, kind, *entry, PERIOD_INTERVAL, known, metric);
        visit(kind, *entry, values, context);
    }
}
