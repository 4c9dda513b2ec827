/* Makes a snapshot: picks the entries for its rows, and the figures that may be shown. */
#include <stdlib.h>
#include <string.h>

#include "model/aggregate/aggregator_private.h"
#include "model/aggregate/figures.h"

#define TIMED_WAITS_MIN 10 /* for their mean to count */

/* Bursts that slow the target down by this factor leave the lengths of its slices in doubt. */
#define ROUGH_SLOWDOWN 1.3

/* What could be off by a factor of two is withheld. Its bounds are still given. */
static void fill_row(const struct period_figures *all, enum row_kind kind, size_t index,
                     const struct entry *entry, struct row *row)
{
    struct row_figures figures;

    figures_of_row(all, kind, index, &figures);
    row->id = entry->id;
    row->name = entry->name ? xstrdup(entry->name) : NULL;
    row->state = entry->state;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct bounds bounds = figures.bounds[metric];
        int64_t value = figures.values[metric];

        row->values[metric] = bounds_shown(bounds, value);
        row->bounds[metric] = value > 0 ? bounds : (struct bounds){0};
    }
    if (kind == ROW_GROUP && figures.values[METRIC_SLICE_P50] != UNKNOWN) {
        row->slice_lengths = xcalloc(1, sizeof *row->slice_lengths);
        *row->slice_lengths = lengths_merged(&figures.lengths[HISTOGRAM_SLICE]);
    }
}

/* Sorts, and returns how many of them are among the first `top`. */
static size_t keep_first(struct ranked *order, size_t count, size_t top)
{
    qsort(order, count, sizeof *order, aggregator_by_rank);
    return count < top ? count : top;
}

static void fill_rows(const struct period_figures *all, enum row_kind kind, struct rows *rows)
{
    const struct aggregator *aggregator = all->aggregator;
    const entries *list = &aggregator->lists[kind];
    size_t top = aggregator->ranking.top, count = 0;
    bool is_cut = false;

    if (kind == ROW_WORKER || top == 0 || top > list->count)
        top = list->count;
    struct ranked *order = xcalloc(2 * top + 1, sizeof *order);
    for (size_t i = 0; i < list->count; i++) {
        if (!figures_are_active(all, kind, i))
            continue;
        rows->total++;
        order[count] = (struct ranked){list->items[i], .index = i};
        figures_rank(all, kind, i, aggregator->ranking.key, order[count].rank);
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
        fill_row(all, kind, order[i].index, order[i].entry, vec_push(&rows->shown));
    free(order);
}

static void fill_subject(const struct period_figures *all, enum row_kind kind, size_t index,
                         const struct entry *entry, struct subject *subject)
{
    struct row_figures figures;
    const struct lengths *waits = &figures.lengths[HISTOGRAM_QUEUED];

    figures_of_row(all, kind, index, &figures);
    input_sums_describe(entry, all->period, subject);
    memcpy(subject->values, figures.values, sizeof subject->values);
    memcpy(subject->bounds, figures.bounds, sizeof subject->bounds);
    subject->timed_waits = distribution_count(&waits->sampled);
    subject->timed_waits_ns = waits->observations < TIMED_WAITS_MIN
                                  ? 0
                                  : distribution_sum_ns(&waits->sampled) / waits->slowdown;
}

/* Only a group whose queueing must be inferred from its yields needs this. */
static int64_t count_fibers_met(const struct aggregator *aggregator, const struct entry *group,
                                enum period period)
{
    int64_t count = 0;

    vec_each (fiber, &aggregator->lists[ROW_FIBER])
        count += (*fiber)->name == group->name && (*fiber)->sums[period].is_active;
    return count;
}

static void fill_finding_inputs(const struct period_figures *all, struct finding_inputs *inputs)
{
    const struct aggregator *aggregator = all->aggregator;
    const entries *groups = &aggregator->lists[ROW_GROUP],
                  *workers = &aggregator->lists[ROW_WORKER];

    input_sums_snapshot(&aggregator->input_sums, all->period, inputs);
    inputs->known = all->known[ROW_GROUP];
    inputs->slowed_ns = aggregator->coverage[all->period].sum.slowed_ns;
    fill_subject(all, ROW_TOTALS, 0, &aggregator->totals, &inputs->totals);
    for (size_t i = 0; i < groups->count; i++) {
        if (!groups->items[i]->sums[all->period].is_active)
            continue;

        struct subject *group = vec_push(&inputs->groups);
        fill_subject(all, ROW_GROUP, i, groups->items[i], group);
        if (group->values[METRIC_QUEUED] == UNKNOWN &&
            group->inputs[INPUT_BURST_REQUEUES] >= BURST_STOPS_MIN)
            group->inputs[INPUT_FIBERS_MET] =
                count_fibers_met(aggregator, groups->items[i], all->period);
    }
    for (size_t i = 0; i < workers->count; i++) {
        if (figures_are_active(all, ROW_WORKER, i))
            fill_subject(all, ROW_WORKER, i, workers->items[i], vec_push(&inputs->workers));
    }
}

void aggregator_snapshot(const struct aggregator *aggregator, enum period period,
                         struct snapshot *snapshot)
{
    const struct coverage *coverage = &aggregator->coverage[period];
    struct period_figures all;

    figures_of_period(&all, aggregator, period);
    snapshot->is_summary = period == PERIOD_RUN;
    snapshot->duration_ns = coverage->sum.duration_ns;
    snapshot->quality = coverage_quality(coverage, aggregator->mode);
    snapshot->gc = coverage_gc(coverage);
    if (estimate_slowdown(&aggregator->bases[period]) > ROUGH_SLOWDOWN &&
        all.totals.of[METRIC_CPU].more > (double)snapshot->duration_ns / 20)
        snapshot->quality.rough = all.estimated & coverage->sum.inferred[ROW_FIBER] &
                                  (METRIC_BIT(METRIC_SLICES) | metrics_from(FROM_SLICE_SHARES));
    fill_row(&all, ROW_TOTALS, 0, &aggregator->totals, &snapshot->totals);
    fill_rows(&all, ROW_GROUP, &snapshot->groups);
    fill_rows(&all, ROW_FIBER, &snapshot->fibers);
    if (period == PERIOD_RUN)
        snapshot->fibers.total += aggregator->outranked_fibers;
    fill_rows(&all, ROW_WORKER, &snapshot->workers);
    fill_finding_inputs(&all, &snapshot->inputs);
    free(all.groups);
}
