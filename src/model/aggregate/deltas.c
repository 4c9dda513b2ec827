#include "model/aggregate/deltas.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "model/aggregate/aggregator_private.h"
#include "model/aggregate/figures.h"

static void coarsen(const struct distribution *fine, struct coarse_histogram *histogram)
{
    int bucket = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (fine->weights[i] <= 0)
            continue;

        int64_t middle_ns = (int64_t)histogram_middle_ns(i);
        while (bucket < COARSE_BUCKETS - 1 && middle_ns > COARSE_END_NS(bucket))
            bucket++;
        histogram->weights[bucket] += fine->weights[i];
        histogram->sum_ns += fine->weights[i] * (double)middle_ns;
    }
}

static void take_row(struct deltas *deltas, const struct period_figures *all, enum row_kind kind,
                     size_t index)
{
    const struct entry *entry = all->aggregator->lists[kind].items[index];
    struct row_figures figures;

    /* The aggregator keeps an ended worker for the summary. */
    if ((kind == ROW_GROUP || entry->is_closed) && !figures_are_active(all, kind, index))
        return;

    struct delta *delta = vec_push(&deltas->rows[kind]);
    delta->id = entry->id;
    delta->name = entry->name ? xstrdup(entry->name) : NULL;
    if (kind == ROW_GROUP) {
        delta->fibers_seen = ((const struct group_entry *)entry)->seen;
        delta->fibers_live = ((const struct group_entry *)entry)->live;
    }
    figures_of_row(all, kind, index, &figures);
    memcpy(delta->values, figures.values, sizeof delta->values);
    /* A histogram fills also where too little was seen for its percentiles. */
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];

        if (info->kind != KIND_PERCENTILE || !(all->known[kind] & METRIC_BIT(metric)))
            continue;

        struct distribution lengths = lengths_merged(&figures.lengths[info->index]);
        delta->histograms[info->index] = (struct coarse_histogram){0};
        coarsen(&lengths, &delta->histograms[info->index]);
        if (delta->histograms[info->index].sum_ns > 0)
            delta->values[metric] = MAX(delta->values[metric], 0);
    }
}

void deltas_take(struct deltas *deltas, const struct aggregator *aggregator)
{
    const struct coverage *coverage = aggregator_coverage(aggregator, PERIOD_INTERVAL);
    struct period_figures all;

    figures_of_period(&all, aggregator, PERIOD_INTERVAL);
    memcpy(deltas->known, all.known, sizeof deltas->known);
    deltas->probed_ns = coverage->sum.probed_ns;
    deltas->cost_ns = coverage->sum.cost_ns;
    for (size_t i = 0; i < aggregator->lists[ROW_GROUP].count; i++)
        take_row(deltas, &all, ROW_GROUP, i);
    for (size_t i = 0; i < aggregator->lists[ROW_WORKER].count; i++)
        take_row(deltas, &all, ROW_WORKER, i);
    free(all.groups);
}

void deltas_release(struct deltas *deltas)
{
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (delta, &deltas->rows[kind])
            free(delta->name);
        free(deltas->rows[kind].items);
    }
}
