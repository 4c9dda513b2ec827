#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "capture/collect/poll.h"
#include "model/report/input_sums.h"

/* Samples must meet this many slices for a poll period's rates to stand for earlier periods. */
#define BACKFILL_SLICES_MIN 20

void reader_name_groups(struct reader *reader)
{
    struct table *table = &reader->loader->tables[TABLE_GROUPS];

    for (uint32_t index; (index = table_claim(table, reader->target->index));) {
        struct group *record = table_record(table, index);
        char *location = NULL, *name = runtime_name_group(reader->runtime, &record->key, &location);
        struct entry *entry = aggregator_group(reader->aggregator, name && *name ? name : NULL);

        *vec_push(&reader->groups) =
            (struct tracked_group){record, .base = {index, .entry = entry}};
        reader->group_entries[index] = entry;
        if (location && !input_sums_of(entry)->location)
            entry->inputs->location = location;
        else
            free(location);
        free(name);
    }
}

void reader_forget_groups_in(struct reader *reader, const struct module *module)
{
    vec_each (group, &reader->groups) {
        if (group->record->key.address && module_has_address(module, group->record->key.address))
            loader_forget_group(reader->loader, reader->target, &group->record->key);
    }
}

uint32_t reader_group(const struct reader *reader, size_t number)
{
    return number < reader->groups.count ? reader->groups.items[number].base.index : 0;
}

const char *reader_group_name(struct reader *reader, uint32_t index)
{
    if (index == 0 || index >= GROUPS_MAX)
        return NULL;
    if (!reader->group_entries[index])
        reader_name_groups(reader);
    return reader->group_entries[index] ? reader->group_entries[index]->name : NULL;
}

void groups_read(struct poll *poll)
{
    int64_t workers = workers_count(poll->reader);

    reader_name_groups(poll->reader);
    vec_each (group, &poll->reader->groups) {
        struct reading *reading = &group->reading;

        reading_take(reading, &group->record->account, group->record->open_stays,
                     &group->base.cursor, poll->time);
        group->newly_seen = reading_take_count(&group->record->fibers_seen, &group->fibers_seen);
        group->newly_ended = reading_take_count(&group->record->fibers_ended, &group->fibers_ended);
        aggregator_count_fibers(group->base.entry, group->newly_seen, group->newly_ended,
                                reading->open_stays);

        int64_t newly_moved =
            reading_take_count(&group->record->fibers_moved, &group->fibers_moved);
        aggregator_count_moves(group->base.entry, newly_moved, group->record->is_revisited);

        /* The most that can have run at once. With the probes off, open stays do not tell. */
        int64_t fibers = poll->time.waits_end_ns
                             ? workers
                             : reading->open_stays + group->newly_ended + newly_moved;
        if (poll->sources->mode == EFFECTIVE_EXACT && fibers > 0)
            reading_limit(reading, &group->base.cursor, PHASES_UP_TO(PHASE_THROTTLED),
                          fibers * poll->sources->duration_ns);
        poll_count_withheld(poll, reading->withheld_ns, &group->base.cursor.withheld_ns, fibers);
    }
}

static void fit_to_own_counts(struct poll *poll)
{
    struct reader *reader = poll->reader;
    AUTO_FREE int64_t(*values)[METRIC_COUNT] = xcalloc(reader->groups.count, sizeof *values);

    for (size_t i = 0; i < reader->groups.count; i++) {
        const struct tracked_group *group = &reader->groups.items[i];
        estimate_group(&poll->estimator, &group->reading, &group->base.bursts, values[i]);
    }
    estimator_fit(&poll->estimator, (const int64_t(*)[METRIC_COUNT])values, reader->groups.count,
                  poll->activity.own_slices);
}

/* Most short-lived fibers begin and end between bursts, and no sample meets them. */
static void count_unmet_fibers(const struct poll *poll, struct tracked_group *group, int64_t slices)
{
    if (poll->sources->mode != EFFECTIVE_BURST)
        return;

    /* Old fibers that end with no new ones in their place are no turnover, and stand for none. */
    int64_t replaced = MIN(group->newly_ended, group->newly_seen);
    int64_t ended =
        group->newly_ended - replaced +
        estimate_ends(&poll->estimator, &group->turnover, &group->reading, replaced, slices);

    group->unseen_ends += ended - group->newly_ended;

    /* Those that were met, in this poll period or any before it, are counted already. */
    int64_t unmet = (int64_t)(group->fibers_ended + group->fibers_moved - group->fibers_seen) +
                    group->unseen_ends;
    int64_t newly_unmet = MAX(unmet - group->unmet_fibers, 0);

    group->unmet_fibers += newly_unmet;
    aggregator_count_fibers(group->base.entry, newly_unmet, ended - group->newly_ended, 0);
}

/* Where samples nearly miss a group, its CPU time is noise, so its rates are by elapsed time. */
static void count_late_by_clock(const struct sources *sources, const struct tracked_group *group,
                                const int64_t values[METRIC_COUNT])
{
    int64_t rates[METRIC_COUNT];

    memcpy(rates, values, sizeof rates);
    rates[METRIC_CPU] = llround((double)group->uncounted.cpu_ns * (double)sources->duration_ns /
                                (double)MAX(group->uncounted.duration_ns, 1));
    if (rates[METRIC_CPU] < BACKFILL_SLICES_MIN / 2 * sources->sample_period_ns)
        entry_count_late(group->base.entry, group->uncounted.cpu_ns, rates);
}

/* Bursts can miss a group for seconds. The rates of the first that sees it fill in that time. */
static void count_late(const struct poll *poll, struct tracked_group *group,
                       const int64_t values[METRIC_COUNT])
{
    if (poll->sources->mode != EFFECTIVE_BURST) {
        group->uncounted = (struct uncounted){0};
    } else if (values[METRIC_SLICES] == UNKNOWN) {
        group->uncounted.cpu_ns += MAX(values[METRIC_CPU], 0);
        group->uncounted.duration_ns += poll->sources->duration_ns;
    } else if (group->reading.counts[COUNT_SAMPLED_SLICES] >= BACKFILL_SLICES_MIN) {
        entry_count_late(group->base.entry, group->uncounted.cpu_ns, values);
        group->uncounted = (struct uncounted){0};
    } else if (group->is_missed) {
        count_late_by_clock(poll->sources, group, values);
        group->uncounted = (struct uncounted){0};
    }
}

static bool uses_own_counts(const struct sources *sources)
{
    return sources->mode != EFFECTIVE_EXACT && sources->abilities & SHOWS_WORKER_COUNTS;
}

/* A row for each group, the caller's to free. Together they fit into the workers' time. */
static void *estimate_groups(struct poll *poll)
{
    struct reader *reader = poll->reader;
    int64_t(*rows)[METRIC_COUNT] = xcalloc(reader->groups.count, sizeof *rows);
    int64_t most_slices = poll->activity.own_slices + workers_count(reader); /* with open ones */

    for (size_t i = 0; i < reader->groups.count; i++) {
        struct tracked_group *group = &reader->groups.items[i];

        group->is_missed =
            estimate_group(&poll->estimator, &group->reading, &group->base.bursts, rows[i]);
        /* A chance sample or two must not give a group more slices than the runtime ran. */
        if (uses_own_counts(poll->sources) && rows[i][METRIC_SLICES] > most_slices)
            estimate_set_slices(&group->base.bursts, most_slices, rows[i]);
        extrapolate_slices(&group->extrapolation, poll->sources, group->is_missed, rows[i]);
        extrapolate(&group->extrapolation, poll->sources, rows[i]);
    }
    if (poll->sources->mode != EFFECTIVE_EXACT)
        poll_count_clamp(poll,
                         estimate_cap_sum(rows, reader->groups.count,
                                          workers_count(reader) * poll->sources->duration_ns));
    return rows;
}

/* Probes stop when their token bucket is empty, a little before the poll that ends exact mode. Only
 * the runtime has counted the slices in between, and they go to the next poll period. */
static int64_t take_own_slices(struct poll *poll)
{
    int64_t *unprobed = &poll->reader->unprobed_slices, slices = poll->activity.own_slices;

    if (poll->sources->mode == EFFECTIVE_EXACT) {
        *unprobed += slices - poll->activity.burst_slices;
    } else {
        slices += MAX(*unprobed, 0);
        *unprobed = 0;
    }
    return slices;
}

void groups_aggregate(struct poll *poll)
{
    struct reader *reader = poll->reader;
    struct entry *totals = aggregator_totals(reader->aggregator);
    int64_t unclaimed[] = {take_own_slices(poll), poll->activity.own_steals};

    vec_each (group, &reader->groups)
        estimator_remember(&poll->estimator, &group->base.bursts, &group->reading);
    if (uses_own_counts(poll->sources) && poll->sources->mode == EFFECTIVE_BURST)
        fit_to_own_counts(poll);

    AUTO_FREE int64_t(*rows)[METRIC_COUNT] = estimate_groups(poll);
    vec_each (group, &reader->groups) {
        int64_t *values = rows[group - reader->groups.items];

        count_unmet_fibers(poll, group, values[METRIC_SLICES]);
        poll->period.slices += MAX(values[METRIC_SLICES], 0);
        if (estimate_is_rough(&poll->estimator, values))
            poll->period.rough = metrics_from(FROM_SLICE_BURSTS);
        poll_add_row(poll, ROW_GROUP, group->base.entry, values);
        count_late(poll, group, values);
        if (!group->reading.is_empty)
            poll_add_histograms(poll, &group->base, group->record->histograms, &group->reading,
                                values[METRIC_SLICES], totals);

        /* The runtime's own totals are better than the sum of our estimates. They go in once. */
        if (uses_own_counts(poll->sources)) {
            values[METRIC_SLICES] = unclaimed[0];
            if (!poll->sources->counts_all_steals)
                values[METRIC_STEALS] = unclaimed[1];
            memset(unclaimed, 0, sizeof unclaimed);
        }
        poll_add_row(poll, ROW_TOTALS, totals, values);
    }
}
