#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "capture/views.h"

#define ROUGH_METRICS                                                                          \
    (METRIC_BIT(METRIC_SLICES) | METRIC_BIT(METRIC_SLICE_P50) | METRIC_BIT(METRIC_SLICE_P99) | \
     METRIC_BIT(METRIC_PREEMPTIONS) | METRIC_BIT(METRIC_MIGRATIONS))

static char *name_of(struct runtime *runtime, const struct group_key *key)
{
    if (key->address)
        return runtime->adapter->name_address(runtime, key->address);
    return key->text[0] ? xasprintf("%.*s", GROUP_TEXT_MAX, key->text) : NULL;
}

void reader_name_groups(struct reader *reader)
{
    struct table *table = ledger_table(reader->ledger, TABLE_GROUPS);

    for (uint32_t index; (index = table_claim(table, reader->target->index));) {
        const struct group *group = table_record(table, index);
        char *name = name_of(reader->runtime, &group->key);
        struct view *view = &vec_push(&reader->groups)->view;

        view->index = index;
        view->entry = books_group(reader->books, name && *name ? name : NULL);
        reader->group_entries[index] = view->entry;
        clues_locate_group(reader, view->entry, &group->key);
        free(name);
    }
}

const char *reader_group_name(struct reader *reader, uint32_t index)
{
    if (index == 0 || index >= GROUPS_MAX)
        return NULL;
    if (!reader->group_entries[index])
        reader_name_groups(reader);
    return reader->group_entries[index] ? reader->group_entries[index]->name : NULL;
}

void groups_read(struct pass *pass)
{
    reader_name_groups(pass->reader);
    vec_each (view, &pass->reader->groups) {
        struct group *group = reader_record(pass->reader, TABLE_GROUPS, view->view.index);
        struct reading *reading = &view->reading;

        reading_take(reading, &group->account, group->open_stays, &view->view.bookmark, pass->time);
        uint64_t seen = group->fibers_seen, ended = group->fibers_ended;
        int64_t newly_ended = (int64_t)(ended - view->fibers_ended);
        books_count_fibers(view->view.entry, (int64_t)(seen - view->fibers_seen), newly_ended,
                           reading->open_stays);
        view->newly_seen = (int64_t)(seen - view->fibers_seen);
        view->newly_ended = newly_ended;
        view->fibers_seen = seen;
        view->fibers_ended = ended;

        int64_t fibers = reading->open_stays + newly_ended;
        if (pass->method->mode == EFFECTIVE_EXACT && fibers > 0)
            reading_limit(reading, &view->view.bookmark, PHASES_UP_TO(PHASE_THROTTLED),
                          fibers * pass->method->duration_ns);
    }
}

static void fit_to_own_counts(struct pass *pass)
{
    struct reader *reader = pass->reader;
    int64_t(*values)[METRIC_COUNT] = xcalloc(reader->groups.count, sizeof *values);

    for (size_t i = 0; i < reader->groups.count; i++) {
        const struct group_view *view = &reader->groups.items[i];
        estimate(&pass->estimator, &view->reading, &view->view.bursts, values[i]);
    }
    estimator_fit(&pass->estimator, (const int64_t(*)[METRIC_COUNT])values, reader->groups.count,
                  pass->activity.own_slices);
    free(values);
}

/* Most short-lived fibers begin and end between bursts, and no sample meets them. */
static void count_unmet_fibers(const struct pass *pass, struct group_view *view, int64_t slices)
{
    if (pass->method->mode != EFFECTIVE_BURST)
        return;

    /* Old fibers that end with no new ones in their place are no turnover, and stand for none. */
    int64_t replaced = MIN(view->newly_ended, view->newly_seen);
    int64_t ended =
        view->newly_ended - replaced +
        estimate_ends(&pass->estimator, &view->turnover, &view->reading, replaced, slices);

    view->unseen_ends += ended - view->newly_ended;

    /* Those that were met, in this stretch or any before it, are counted already. */
    int64_t unmet = (int64_t)(view->fibers_ended - view->fibers_seen) + view->unseen_ends;
    int64_t newly_unmet = MAX(unmet - view->unmet_fibers, 0);

    view->unmet_fibers += newly_unmet;
    books_count_fibers(view->view.entry, newly_unmet, ended - view->newly_ended, 0);
}

void groups_enter(struct pass *pass)
{
    struct reader *reader = pass->reader;
    struct entry *totals = books_totals(reader->books);
    bool uses_own_counts =
        pass->method->mode != EFFECTIVE_EXACT && pass->method->abilities & SHOWS_WORKER_COUNTS;
    int64_t values[METRIC_COUNT],
        unclaimed[] = {pass->activity.own_slices, pass->activity.own_steals};

    vec_each (view, &reader->groups)
        estimator_remember(&pass->estimator, &view->view.bursts, &view->reading);
    if (uses_own_counts && pass->method->mode == EFFECTIVE_BURST)
        fit_to_own_counts(pass);

    vec_each (view, &reader->groups) {
        const struct group *group = reader_record(reader, TABLE_GROUPS, view->view.index);

        estimate(&pass->estimator, &view->reading, &view->view.bursts, values);
        recall_apply(&view->recall, pass->method, values);
        count_unmet_fibers(pass, view, values[METRIC_SLICES]);
        if (estimate_is_rough(&pass->estimator, values))
            pass->stretch.rough = ROUGH_METRICS;
        pass_enter(pass, ROW_GROUP, view->view.entry, values);
        if (!view->reading.is_empty)
            pass_enter_lengths(pass, group->histograms, &view->reading, values[METRIC_SLICES],
                               view->view.entry, totals);

        /* The runtime's own totals are better than the sum of our estimates. They go in once. */
        if (uses_own_counts) {
            values[METRIC_SLICES] = unclaimed[0];
            if (!pass->method->counts_all_steals)
                values[METRIC_STEALS] = unclaimed[1];
            memset(unclaimed, 0, sizeof unclaimed);
        }
        pass_enter(pass, ROW_TOTALS, totals, values);
    }
}
