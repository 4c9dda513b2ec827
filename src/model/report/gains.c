#include "model/report/gains.h"

#include <stdlib.h>
#include <string.h>

#include "model/report/aggregator_private.h"

static void coarsen(const struct distribution *fine, struct spread *spread)
{
    int bucket = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (fine->weights[i] <= 0)
            continue;

        int64_t middle_ns = (int64_t)histogram_middle_ns(i);
        while (bucket < SPREAD_BUCKETS - 1 && middle_ns > SPREAD_END_NS(bucket))
            bucket++;
        spread->weights[bucket] += fine->weights[i];
        spread->sum_ns += fine->weights[i] * (double)middle_ns;
    }
}

static void take_entry(enum row_kind kind, const struct entry *entry,
                       const int64_t values[METRIC_COUNT], void *context)
{
    struct gains *gains = context;

    /* The aggregator keeps an ended worker for the summary. */
    if (entry->is_closed && !entry->sums[PERIOD_INTERVAL].is_active)
        return;

    struct gain *gain = vec_push(&gains->rows[kind]);
    gain->id = entry->id;
    gain->name = entry->name ? xstrdup(entry->name) : NULL;
    if (kind == ROW_GROUP) {
        gain->fibers_seen = ((const struct group_entry *)entry)->seen;
        gain->fibers_live = ((const struct group_entry *)entry)->live;
    }
    memcpy(gain->values, values, sizeof gain->values);
    for (enum histogram_kind which = 0; entry->lengths && which < HISTOGRAM_KINDS; which++)
        coarsen(&(*entry->lengths)[PERIOD_INTERVAL][which], &gain->spreads[which]);
}

void gains_take(struct gains *gains, const struct aggregator *aggregator)
{
    const struct coverage *coverage = aggregator_coverage(aggregator, PERIOD_INTERVAL);

    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++)
        gains->known[kind] = coverage_known(coverage, kind);
    gains->probed_ns = coverage->sum.probed_ns;
    gains->cost_ns = coverage->sum.cost_ns;
    aggregator_each_in_interval(aggregator, ROW_GROUP, take_entry, gains);
    aggregator_each_in_interval(aggregator, ROW_WORKER, take_entry, gains);
}

void gains_release(struct gains *gains)
{
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (gain, &gains->rows[kind])
            free(gain->name);
        free(gains->rows[kind].items);
    }
}
