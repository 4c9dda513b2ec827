#include "capture/collect/poll.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

void poll_add_row(const struct poll *poll, enum row_kind kind, struct entry *entry,
                  int64_t values[METRIC_COUNT])
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!(poll->period.known[kind] & METRIC_BIT(metric)))
            values[metric] = UNKNOWN;
    }
    entry_add(entry, values);
}

void poll_add_histograms(const struct poll *poll, struct tracked *tracked, uint32_t histograms,
                         const struct reading *reading, int64_t slices, struct entry *also)
{
    struct histograms *record =
        table_record(&poll->reader->loader->tables[TABLE_HISTOGRAMS], histograms);
    int64_t seen = reading->counts[COUNT_SLICES];
    double weight = slices > seen && seen > 0 ? (double)slices / (double)seen : 1;

    if (!histograms)
        return;
    if (!tracked->histograms_read)
        tracked->histograms_read = xcalloc(1, sizeof *record);
    for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++) {
        uint32_t counts[HISTOGRAM_BUCKETS], *read = tracked->histograms_read->buckets[kind],
                                            any = 0;

        for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
            counts[i] = __atomic_load_n(&record->buckets[kind][i], __ATOMIC_RELAXED) - read[i];
            read[i] += counts[i];
            any |= counts[i];
        }
        if (any)
            entry_add_lengths(tracked->entry, kind, counts, weight);
        if (any && also)
            entry_add_lengths(also, kind, counts, weight);
    }
}

void poll_count_clamp(struct poll *poll, int64_t cut_ns)
{
    if (cut_ns > 0) {
        poll->period.clamps++;
        poll->period.clamped_ns += cut_ns;
    }
}

/* A stay that begins within the lag, after the period's end and before the read, is withheld twice:
 * as a negative time in its own phase, and as an excess in the phase before. */
void poll_count_withheld(struct poll *poll, int64_t withheld_ns, int64_t *last_ns, int64_t stays)
{
    if (withheld_ns > *last_ns) {
        int64_t lag_ns = MAX(now_ns() - poll->time.now_ns, poll->reader->last_lag_ns);

        poll_count_clamp(poll, withheld_ns - *last_ns - 2 * lag_ns * MAX(stays, 1));
    }
    *last_ns = withheld_ns;
}

void tracked_put_back(struct reader *reader, enum table_id table, struct tracked *tracked,
                      uint32_t histograms)
{
    struct table *histogram_table = &reader->loader->tables[TABLE_HISTOGRAMS];

    /* Histograms are found through their owners, but must be off the list of unclaimed records. */
    while (histograms && table_claim(histogram_table, reader->target->index))
        ;
    if (histograms)
        table_put_back(histogram_table, reader->target->index, histograms);
    free(tracked->histograms_read);
    table_put_back(&reader->loader->tables[table], reader->target->index, tracked->index);
    /* A group's entry goes by its name, and outlasts an exec. */
    if (tracked->entry && table != TABLE_GROUPS)
        tracked->entry->is_closed = true;
}
