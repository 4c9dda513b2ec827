#include "capture/collect/reader.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/collect/poll.h"

struct reader *reader_new(struct loader *loader, struct target *target, struct runtime *runtime,
                          struct aggregator *aggregator)
{
    struct reader *reader = xcalloc(1, sizeof *reader);

    *reader = (struct reader){loader, target, runtime, .aggregator = aggregator};
    reader->misses = objects_misses(&loader->objects);

    /* BPF leaves a free group for each target. */
    struct table *groups = &loader->tables[TABLE_GROUPS];
    target->settings.other_group = table_take(groups);
    struct group *other = table_record(groups, target->settings.other_group);
    snprintf(other->key.text, sizeof other->key.text, "(other)");
    __atomic_store_n(&other->target, target->index, __ATOMIC_RELEASE);
    return reader;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    reader_name_groups(reader);
    workers_claim(reader);
    fibers_claim(reader);
    vec_each (group, &reader->groups)
        tracked_put_back(reader, TABLE_GROUPS, &group->base, group->record->histograms);
    vec_each (worker, &reader->workers)
        tracked_put_back(reader, TABLE_WORKERS, &worker->base, worker->record->histograms);
    vec_each (fiber, &reader->fibers) {
        if (!fiber->record->done_ns)
            fiber_table_forget(&reader->loader->fibers, reader->target, fiber->record->id);
        tracked_put_back(reader, TABLE_ROWS, &fiber->base, 0);
    }
    free(reader->groups.items);
    free(reader->workers.items);
    free(reader->fibers.items);
    free(reader);
}

/* Whose event a program missed is unknown, so it counts for every target. */
static void count_misses(struct reader *reader)
{
    uint64_t misses = objects_misses(&reader->loader->objects);

    if (misses <= reader->misses)
        return;
    __atomic_fetch_add(&reader->target->news.lost, misses - reader->misses, __ATOMIC_RELAXED);
    reader->misses = misses;
}

void reader_poll(struct reader *reader, const struct sources *sources, enum poll_kind kind)
{
    const struct target *target = reader->target;
    struct poll poll = {
        .reader = reader,
        .sources = sources,
        .time = {sources->end_ns, sources->exact_end_ns},
        .kind = kind,
    };

    sources_describe(sources, &poll.period);
    workers_read(&poll);
    groups_read(&poll);
    scheduler_counters_read(&poll);  /* it may wait, and BPF goes on counting meanwhile */
    if (poll.counters.workers.count) /* they may be of threads that have started since */
        workers_claim(reader);
    poll.weights = weights_of(sources, &poll.activity);
    aggregator_observe(reader->aggregator, sources, &poll.activity,
                       poll.period.inferred[ROW_TOTALS]);
    groups_aggregate(&poll);
    workers_aggregate(&poll);
    fibers_poll(&poll);
    recompilation_read(&poll);
    finding_inputs_read(&poll);
    gc_read(&poll);
    free(poll.counters.workers.items);
    reader->last_lag_ns = now_ns() - sources->end_ns;

    /* Patching holds up the target only while it runs. */
    double busy = fmin((double)sources->cpu_ns / (double)MAX(sources->duration_ns, 1), 1);
    poll.period.cost_ns += poll.period.samples * sources->sample_cost_ns +
                           llround((double)sources->own_cost_ns * busy);
    poll.period.own_cpu_ns = sources->own_cpu_ns;
    count_misses(reader);
    poll.period.lost =
        reading_take_count(&target->news.lost, &reader->lost) + sources->late_workers;
    poll.period.unlisted_fibers =
        reading_take_count(&target->news.unlisted_fibers, &reader->unlisted_fibers);
    poll.period.ungrouped_fibers =
        reading_take_count(&target->news.ungrouped_fibers, &reader->ungrouped_fibers);
    poll.period.clamps += reading_take_count(&target->news.clamps, &reader->clamps);
    poll.period.clamped_ns += reading_take_count(&target->news.clamped_ns, &reader->clamped_ns);
    aggregator_end_poll(reader->aggregator, &poll.period);
}
