/* Makes a snapshot: picks the entries for its rows, and the sums that may be shown. */
#include <stdlib.h>

#include "model/report/aggregator_private.h"

/* The fibers that were in a group at some time in the period. For the total, one that has moved
 * counts only in its last group. */
static int64_t count_fibers(const struct aggregator *aggregator, const struct entry *entry,
                            enum period period, bool is_for_total)
{
    const struct group_entry *group = (const struct group_entry *)entry;
    const struct coverage *coverage = &aggregator->coverage[period];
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

    /* Some fibers went unseen. Mean number alive = (run + queued + parked time) / duration. */
    int64_t life_ns = 0;
    static const enum metric parts[] = {METRIC_RUN, METRIC_QUEUED, METRIC_PARKED};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        life_ns += sums->values[parts[i]] > 0 ? sums->values[parts[i]] : 0;
    int64_t mean = (life_ns + coverage->sum.duration_ns / 2) / coverage->sum.duration_ns;
    if (mean > count)
        count = mean;
    return count == 0 && sums->is_active && !group->moved[period] ? 1 : count;
}

static bool can_count_fibers(const struct aggregator *aggregator, enum period period)
{
    const struct poll_period *sum = &aggregator->coverage[period].sum;

    return !sum->known[ROW_GROUP] || sum->known[ROW_GROUP] & METRIC_BIT(METRIC_FIBERS);
}

static int64_t value_of(const struct aggregator *aggregator, enum row_kind kind,
                        const struct entry *entry, enum period period, metric_set known,
                        enum metric metric)
{
    if (kind == ROW_GROUP && metric == METRIC_FIBERS)
        return can_count_fibers(aggregator, period) ? count_fibers(aggregator, entry, period, false)
                                                    : UNKNOWN;

    int64_t value = entry_value(entry, period, known, metric);
    if (value == ENTRY_SATURATED)
        return UNKNOWN;
    /* A fiber can run unseen between bursts, so a count of 0 proves nothing. */
    if (kind == ROW_FIBER && metric == METRIC_SLICES && value == 0 &&
        !coverage_is_exact(&aggregator->coverage[period]))
        return UNKNOWN;
    return value;
}

static void fill_row(const struct aggregator *aggregator, enum row_kind kind,
                     const struct entry *entry, enum period period, metric_set known,
                     struct row *row)
{
    row->id = entry->id;
    row->name = entry->name ? xstrdup(entry->name) : NULL;
    row->state = entry->state;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        row->values[metric] = value_of(aggregator, kind, entry, period, known, metric);
    if (kind == ROW_GROUP && row->values[METRIC_SLICE_P50] != UNKNOWN) {
        row->slice_lengths = xcalloc(1, sizeof *row->slice_lengths);
        *row->slice_lengths = (*entry->lengths)[period][HISTOGRAM_SLICE];
    }
}

/* Sorts, and returns how many of them are among the first `top`. */
static size_t keep_first(struct ranked *order, size_t count, size_t top)
{
    qsort(order, count, sizeof *order, aggregator_by_rank);
    return count < top ? count : top;
}

static void fill_rows(const struct aggregator *aggregator, enum row_kind kind, enum period period,
                      struct rows *rows)
{
    metric_set known = coverage_known(&aggregator->coverage[period], kind);
    size_t all = aggregator->lists[kind].count, top = aggregator->ranking.top, count = 0;
    bool is_cut = false;

    if (kind == ROW_WORKER || top == 0 || top > all)
        top = all;
    struct ranked *order = xcalloc(2 * top + 1, sizeof *order);
    vec_each (entry, &aggregator->lists[kind]) {
        bool has_fibers = kind == ROW_GROUP && count_fibers(aggregator, *entry, period, true) > 0;
        if (!(*entry)->sums[period].is_active && !has_fibers)
            continue;
        rows->total++;
        order[count] = (struct ranked){
            *entry,
            value_of(aggregator, kind, *entry, period, known, aggregator->ranking.key),
            (*entry)->sums[period].values[METRIC_RUN],
        };
        /* Only an entry that beats the last of the top so far needs sorting. */
        if (!is_cut || aggregator_by_rank(&order[count], &order[top - 1]) < 0)
            count++;
        if (count > 2 * top) {
            count = keep_first(order, count, top);
            is_cut = true;
        }
    }
    count = keep_first(order, count, top);
    for (size_t i = 0; i < count; i++)
        fill_row(aggregator, kind, order[i].entry, period, known, vec_push(&rows->shown));
    free(order);
}

static void fill_subject(const struct aggregator *aggregator, enum row_kind kind,
                         const struct entry *entry, enum period period, metric_set known,
                         struct subject *subject)
{
    input_sums_describe(entry, period, subject);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        subject->values[metric] = value_of(aggregator, kind, entry, period, known, metric);
}

/* Only a group whose queueing must be inferred from its yields needs this. */
static int64_t count_fibers_met(const struct aggregator *aggregator, const struct entry *group,
                                enum period period)
{
    int64_t count = 0;

    vec_each (fiber, &aggregator->lists[ROW_FIBER])
        count += (*fiber)->name == group->name && (*fiber)->sums[period].is_active &&
                 (*fiber)->sums[period].values[METRIC_CPU] > 0;
    return count;
}

static void fill_finding_inputs(const struct aggregator *aggregator, enum period period,
                                struct finding_inputs *inputs)
{
    metric_set known = coverage_known(&aggregator->coverage[period], ROW_GROUP);

    input_sums_snapshot(&aggregator->input_sums, period, inputs);
    inputs->known = known;
    inputs->slowed_ns = aggregator->coverage[period].sum.slowed_ns;
    vec_each (entry, &aggregator->lists[ROW_GROUP]) {
        if (!(*entry)->sums[period].is_active)
            continue;

        struct subject *group = vec_push(&inputs->groups);
        fill_subject(aggregator, ROW_GROUP, *entry, period, known, group);
        if (group->values[METRIC_QUEUED] == UNKNOWN &&
            group->inputs[INPUT_BURST_REQUEUES] >= BURST_STOPS_MIN)
            group->inputs[INPUT_FIBERS_MET] = count_fibers_met(aggregator, *entry, period);
    }
    known = coverage_known(&aggregator->coverage[period], ROW_WORKER);
    vec_each (entry, &aggregator->lists[ROW_WORKER]) {
        if ((*entry)->sums[period].is_active)
            fill_subject(aggregator, ROW_WORKER, *entry, period, known, vec_push(&inputs->workers));
    }
}

void aggregator_snapshot(const struct aggregator *aggregator, enum period period,
                         struct snapshot *snapshot)
{
    const struct coverage *coverage = &aggregator->coverage[period];

    snapshot->is_summary = period == PERIOD_RUN;
    snapshot->duration_ns = coverage->sum.duration_ns;
    snapshot->quality = coverage_quality(coverage, aggregator->mode);
    snapshot->gc = coverage_gc(coverage);
    fill_row(aggregator, ROW_TOTALS, &aggregator->totals, period,
             coverage_known(coverage, ROW_TOTALS), &snapshot->totals);
    snapshot->totals.values[METRIC_FIBERS] = 0;
    vec_each (group, &aggregator->lists[ROW_GROUP])
        snapshot->totals.values[METRIC_FIBERS] += count_fibers(aggregator, *group, period, true);
    if (!can_count_fibers(aggregator, period))
        snapshot->totals.values[METRIC_FIBERS] = UNKNOWN;
    fill_rows(aggregator, ROW_GROUP, period, &snapshot->groups);
    fill_rows(aggregator, ROW_FIBER, period, &snapshot->fibers);
    if (period == PERIOD_RUN)
        snapshot->fibers.total += aggregator->outranked_fibers;
    fill_rows(aggregator, ROW_WORKER, period, &snapshot->workers);
    fill_finding_inputs(aggregator, period, &snapshot->inputs);
}

void aggregator_each_in_interval(const struct aggregator *aggregator, enum row_kind kind,
                                 void (*visit)(enum row_kind kind, const struct entry *entry,
                                               const int64_t values[METRIC_COUNT], void *context),
                                 void *context)
{
    metric_set known = coverage_known(&aggregator->coverage[PERIOD_INTERVAL], kind);
    int64_t values[METRIC_COUNT];

    vec_each (entry, &aggregator->lists[kind]) {
        if (kind == ROW_GROUP && !(*entry)->sums[PERIOD_INTERVAL].is_active &&
            count_fibers(aggregator, *entry, PERIOD_INTERVAL, true) <= 0)
            continue;
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            values[metric] = value_of(aggregator, kind, *entry, PERIOD_INTERVAL, known, metric);
        visit(kind, *entry, values, context);
    }
}
