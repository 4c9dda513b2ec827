#include <stdlib.h>
#include <sys/param.h>

#include "capture/collect/poll.h"
#include "model/aggregate/input_sums.h"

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

static void add_reading(struct reading *sum, const struct reading *part)
{
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        sum->ns[phase] += part->ns[phase];
    for (enum counter counter = 0; counter < COUNTERS; counter++)
        sum->counts[counter] += part->counts[counter];
    sum->slice_max_ns = MAX(sum->slice_max_ns, part->slice_max_ns);
    sum->gap_max_ns = MAX(sum->gap_max_ns, part->gap_max_ns);
}

void groups_aggregate(struct poll *poll)
{
    struct entry *totals = aggregator_totals(poll->reader->aggregator);
    struct reading all = {0};

    vec_each (group, &poll->reader->groups) {
        /* Old fibers that end with no new ones in their place are no turnover. */
        struct observation seen = {&group->reading,
                                   .fibers_replaced = MIN(group->newly_ended, group->newly_seen)};

        poll_add_row(poll, ROW_GROUP, group->base.entry, &seen);
        poll_add_histograms(poll, &group->base, group->record->histograms, &group->reading, totals);
        add_reading(&all, &group->reading);
    }
    poll_add_row(poll, ROW_TOTALS, totals, &(struct observation){.reading = &all});
}
