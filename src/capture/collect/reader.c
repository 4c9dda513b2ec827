#include "capture/collect/reader.h"

#include <stdio.h>
#include <stdlib.h>

#include "capture/collect/poll.h"

struct reader *reader_new(struct loader *loader, struct target *target, struct runtime *runtime,
                          struct aggregator *aggregator)
{
    struct reader *reader = xcalloc(1, sizeof *reader);

    reader->loader = loader;
    reader->target = target;
    reader->runtime = runtime;
    reader->aggregator = aggregator;
    reader->misses = loader_misses(loader);

    /* BPF leaves a free group for each target. */
    target->settings.other_group = table_take(loader_table(loader, TABLE_GROUPS));
    struct group *other = reader_record(reader, TABLE_GROUPS, target->settings.other_group);
    snprintf(other->key.text, sizeof other->key.text, "(other)");
    __atomic_store_n(&other->target, target->index, __ATOMIC_RELEASE);
    return reader;
}

void reader_put_back(struct reader *reader, enum table_id table, uint32_t index,
                     uint32_t histograms)
{
    struct table *histogram_table = loader_table(reader->loader, TABLE_HISTOGRAMS);

    /* Histograms are found through their owners, but must be off the list of unclaimed records. */
    while (histograms && table_claim(histogram_table, reader->target->index))
        ;
    if (histograms)
        table_put_back(histogram_table, reader->target->index, histograms);
    free(reader->last_histograms[histograms]);
    reader->last_histograms[histograms] = NULL;
    table_put_back(loader_table(reader->loader, table), reader->target->index, index);
}

static void close_entry(struct entry *entry)
{
    if (entry)
        entry->is_closed = true;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    reader_name_groups(reader);
    workers_claim(reader);
    fibers_claim(reader);
    vec_each (view, &reader->groups) {
        const struct group *group = reader_record(reader, TABLE_GROUPS, view->view.index);
        reader_put_back(reader, TABLE_GROUPS, view->view.index, group->histograms);
    }
    vec_each (view, &reader->workers) {
        const struct worker *worker = reader_record(reader, TABLE_WORKERS, view->view.index);
        reader_put_back(reader, TABLE_WORKERS, view->view.index, worker->histograms);
        close_entry(view->view.entry);
    }
    vec_each (view, &reader->fibers) {
        const struct fiber_row *row = reader_record(reader, TABLE_ROWS, view->view.index);
        if (!row->done_ns)
            fiber_table_forget(loader_fibers(reader->loader), reader->target, row->id);
        reader_put_back(reader, TABLE_ROWS, view->view.index, 0);
        close_entry(view->view.entry);
    }
    free(reader->groups.items);
    free(reader->workers.items);
    free(reader->fibers.items);
    free(reader);
}

void poll_add_row(const struct poll *poll, enum row_kind kind, struct entry *entry,
                  int64_t values[METRIC_COUNT])
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!(poll->period.known[kind] & METRIC_BIT(metric)))
            values[metric] = UNKNOWN;
    }
    entry_add(entry, values);
}

void poll_add_histograms(const struct poll *poll, uint32_t histograms,
                         const struct reading *reading, int64_t slices, struct entry *entry,
                         struct entry *also)
{
    struct histograms *record = reader_record(poll->reader, TABLE_HISTOGRAMS, histograms);
    int64_t seen = reading->counts[COUNT_SLICES];
    double weight = slices > seen && seen > 0 ? (double)slices / (double)seen : 1;

    if (!histograms)
        return;
    struct histograms **last = &poll->reader->last_histograms[histograms];
    if (!*last)
        *last = xcalloc(1, sizeof **last);
    for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++) {
        uint32_t counts[HISTOGRAM_BUCKETS], any = 0;

        for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
            counts[i] = __atomic_load_n(&record->buckets[kind][i], __ATOMIC_RELAXED) -
                        (*last)->buckets[kind][i];
            (*last)->buckets[kind][i] += counts[i];
            any |= counts[i];
        }
        if (any)
            entry_add_lengths(entry, kind, counts, weight);
        if (any && also)
            entry_add_lengths(also, kind, counts, weight);
    }
}

/* Whose event a program missed is unknown, so it counts for each of the BPF loader's targets. */
static void count_misses(struct reader *reader)
{
    uint64_t misses = loader_misses(reader->loader);

    if (misses <= reader->misses)
        return;
    __atomic_fetch_add(&reader->target->news.lost, misses - reader->misses, __ATOMIC_RELAXED);
    reader->misses = misses;
}

void reader_poll(struct reader *reader, const struct sources *sources, bool is_last)
{
    const struct target *target = reader->target;
    struct poll poll = {
        .reader = reader,
        .sources = sources,
        .time = {sources->end_ns, sources->exact_end_ns},
        .is_last = is_last,
    };

    sources_describe(sources, &poll.period);
    workers_read(&poll);
    groups_read(&poll);
    scheduler_counters_read(&poll); /* it may wait, and BPF goes on counting meanwhile */
    poll.estimator = estimator_new(sources, &poll.activity);
    groups_aggregate(&poll);
    workers_aggregate(&poll);
    fibers_poll(&poll);
    recompilation_read(&poll);
    finding_inputs_read(&poll);
    gc_read(&poll);
    free(poll.counters.workers.items);

    poll.period.cost_ns += poll.period.samples * sources->sample_cost_ns + sources->own_cost_ns;
    count_misses(reader);
    poll.period.lost =
        reading_take_count(&target->news.lost, &reader->lost) + sources->late_workers;
    poll.period.unlisted_fibers =
        reading_take_count(&target->news.unlisted_fibers, &reader->unlisted_fibers);
    poll.period.ungrouped_fibers =
        reading_take_count(&target->news.ungrouped_fibers, &reader->ungrouped_fibers);
    aggregator_end_poll(reader->aggregator, &poll.period);
}
