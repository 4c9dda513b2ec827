#include "capture/collect/poll.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

void poll_add_row(const struct poll *poll, enum row_kind kind, struct entry *entry,
                  const struct observation *seen)
{
    metric_set known = poll->period.known[kind], inferred = poll->period.inferred[kind];
    int64_t values[METRIC_COUNT];

    each_metric (metric) {
        enum metric_kind metric_kind = metric_table[metric].kind;
        bool is_counted = !((inferred | poll->period.own[kind]) & METRIC_BIT(metric)) ||
                          metric_kind == KIND_MAXIMUM;

        if (!(known & METRIC_BIT(metric)) || metric_kind == KIND_LEVEL)
            values[metric] = UNKNOWN;
        else
            values[metric] = is_counted ? observation_raw(seen, metric) : 0;
    }
    entry_add(entry, values);
    entry_observe(entry, seen, &poll->weights, inferred);
}

void poll_add_value(struct entry *entry, enum metric metric, int64_t value)
{
    int64_t values[METRIC_COUNT];

    for (enum metric other = 0; other < METRIC_COUNT; other++)
        values[other] = other == metric ? value : UNKNOWN;
    entry_add(entry, values);
}

static void add_lengths(const struct poll *poll, struct entry *entry, enum histogram_kind kind,
                        const struct length_sample *sample)
{
    enum metric metric = kind == HISTOGRAM_QUEUED ? METRIC_QUEUED_P99 : METRIC_SLICE_P99;

    if (kind == HISTOGRAM_LONG_SLICE)
        entry_add_lengths(entry, HISTOGRAM_SLICE, &sample->lengths);
    else if (poll->period.inferred[ROW_GROUP] & METRIC_BIT(metric))
        entry_sample_lengths(entry, kind, sample);
    else
        entry_add_lengths(entry, kind, &sample->lengths);
}

void poll_add_histograms(const struct poll *poll, struct tracked *tracked, uint32_t histograms,
                         const struct reading *reading, struct entry *totals)
{
    struct histograms *record =
        table_record(&poll->reader->loader->tables[TABLE_HISTOGRAMS], histograms);

    if (!histograms)
        return;
    if (!tracked->histograms_read)
        tracked->histograms_read = xcalloc(1, sizeof *record);
    for (enum histogram_kind kind = 0; kind < BPF_HISTOGRAM_KINDS; kind++) {
        uint32_t *read = tracked->histograms_read->buckets[kind];
        /* Marks in a queue carry their own weights. */
        bool is_marks = kind == HISTOGRAM_QUEUED && !(poll->sources->abilities & SHOWS_TIMED_WAITS);
        bool is_of_burst = poll->sources->probed_ns && poll->sources->mode == EFFECTIVE_BURST &&
                           kind != HISTOGRAM_LONG_SLICE && !is_marks;
        double scale = is_of_burst ? poll->weights.of[BY_BURSTS].scale : 1;
        struct length_sample sample = {.is_scaled = is_marks};

        if (memcmp(read, record->buckets[kind], sizeof record->buckets[kind]) == 0)
            continue;
        for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
            uint32_t count = __atomic_load_n(&record->buckets[kind][i], __ATOMIC_RELAXED) - read[i];

            read[i] += count;
            sample.lengths.weights[i] = count * scale;
            sample.observations += count;
        }
        if (kind == HISTOGRAM_SLICE)
            sample.observations = (double)reading->counts[COUNT_SLICES];
        add_lengths(poll, tracked->entry, kind, &sample);
        if (totals && !(kind == HISTOGRAM_QUEUED && is_of_burst && poll->counters.has_waits))
            add_lengths(poll, totals, kind, &sample);
    }
}

double poll_gap_scale(const struct poll *poll)
{
    return poll->period.inferred[ROW_WORKER] & METRIC_BIT(METRIC_GAPS)
               ? poll->weights.of[BY_GAP_WINDOWS].scale
               : 1;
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
