#include "model/report/deltas.h"

#include <stdlib.h>
#include <string.h>

#include "model/report/aggregator_private.h"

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

static void take_entry(enum row_kind kind, const struct entry *entry,
                       const int64_t values[METRIC_COUNT], void *context)
{
    struct deltas *deltas = context;

    /* The aggregator keeps an ended worker for the summary. */
    if (entry->is_closed && !entry->sums[PERIOD_INTERVAL].is_active)
        return;

    struct delta *delta = vec_push(&deltas->rows[kind]);
    delta->id = entry->id;
    delta->name = entry->name ? xstrdup(entry->name) : NULL;
    if (kind == ROW_GROUP) {
        delta->fibers_seen = ((const struct group_entry *)entry)->seen;
        delta->fibers_live = ((const struct group_entry *)entry)->live;
    }
    memcpy(delta->values, values, sizeof delta->values);
    for (enum histogram_kind which = 0; entry->lengths && which < HISTOGRAM_KINDS; which++)
        coarsen(&(*entry->lengths)[PERIOD_INTERVAL][which], &delta->histograms[which]);
}

void deltas_take(struct deltas *deltas, const struct aggregator *aggregator)
{
    const struct coverage *coverage = aggregator_coverage(aggregator, PERIOD_INTERVAL);

    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++)
        deltas->known[kind] = coverage_known(coverage, kind);
    deltas->probed_ns = coverage->sum.probed_ns;
    deltas->cost_ns = coverage->sum.cost_ns;
    aggregator_each_in_interval(aggregator, ROW_GROUP, take_entry, deltas);
    aggregator_each_in_interval(aggregator, ROW_WORKER, take_entry, deltas);
}

void deltas_release(struct deltas *deltas)
{
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (delta, &deltas->rows[kind])
            free(delta->name);
        free(deltas->rows[kind].items);
    }
}
