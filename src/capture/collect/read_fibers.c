#include <string.h>

#include "capture/collect/poll.h"

/* Between bursts fibers end unseen, so with fewer free rows than this, idle ones are taken back. */
#define ROWS_LOW (ROWS_MAX / 4)
/* Likewise when one of many targets has more rows than this, since each is read at every poll. */
#define SHARED_ROWS_HIGH 1024
/* With more rows than this, the runtime is asked whether the idle ones have ended. */
#define ROWS_UNCHECKED 512
/* What windows see of a fiber is kept once it has had this many samples in an interval. */
#define POOLED_SAMPLES_MIN 4
#define CACHE_LINE_BYTES 64

void fibers_claim(struct reader *reader)
{
    struct table *table = &reader->loader->tables[TABLE_ROWS];

    for (uint32_t index; (index = table_claim(table, reader->target->index));)
        *vec_push(&reader->fibers) =
            (struct tracked_fiber){table_record(table, index), .base.index = index};
}

static enum fiber_state state_in(enum phase phase)
{
    if (phase == PHASE_NONE)
        return FIBER_UNKNOWN;
    if (phase <= PHASE_THROTTLED)
        return FIBER_RUNNING;
    return phase == PHASE_QUEUED ? FIBER_QUEUED : FIBER_PARKED;
}

/* With the probes off, the runtime's memory can still tell. That is a system call for each fiber,
 * so until the end it is only for those that ran enough to be near the top of a report. */
static enum fiber_state read_state(const struct poll *poll, const struct fiber_row *row,
                                   const struct reading *reading)
{
    struct runtime *runtime = poll->reader->runtime;
    bool is_prominent = reading->counts[COUNT_CPU_NS] * 100 > poll->activity.sampled_ns;
    enum phase phase;

    if (!(is_prominent || poll->kind == POLL_LAST) ||
        !runtime_read_phase(runtime, row->id, row->ref, &phase))
        return FIBER_UNKNOWN;
    return phase == PHASE_NONE ? FIBER_DONE : state_in(phase);
}

/* A fiber's group gets its time once it is named. This one never will be. */
static void aggregate_as_unnamed(struct poll *poll, const struct entry *fiber)
{
    struct entry *group = aggregator_group(poll->reader->aggregator, NULL);
    int64_t values[METRIC_COUNT];

    memcpy(values, fiber->sums[PERIOD_RUN].values, sizeof values);
    entry_add(group, values);
    entry_add(aggregator_totals(poll->reader->aggregator), values);
    aggregator_count_fibers(group, 1, 0, 1);
}

static bool is_worth_pooling(const struct poll *poll, const struct entry *entry,
                             const struct reading *reading)
{
    double sampled_ns = (double)reading->counts[COUNT_CPU_NS];

    if (entry->evidence && entry->sums[PERIOD_INTERVAL].is_active)
        sampled_ns += entry->evidence[PERIOD_INTERVAL].counts[COUNT_CPU_NS];
    return reading->counts[COUNT_BLOCKED_NS] ||
           sampled_ns >= POOLED_SAMPLES_MIN * (double)poll->sources->sample_period_ns;
}

static void aggregate_fiber(struct poll *poll, struct tracked *tracked, const struct fiber_row *row,
                            struct reading *reading)
{
    if (!tracked->entry)
        tracked->entry = aggregator_add_fiber(poll->reader->aggregator, row->id);
    tracked->entry->name = reader_group_name(poll->reader, row->group);
    reading_limit(reading, &tracked->cursor, PHASES_UP_TO(PHASE_OTHER), poll->sources->duration_ns);
    if (poll->sources->mode != EFFECTIVE_EXACT)
        tracked->entry->has_pools |= is_worth_pooling(poll, tracked->entry, reading);

    bool was_met = tracked->entry->sums[PERIOD_INTERVAL].is_active;
    poll_add_row(poll, ROW_FIBER, tracked->entry, &(struct observation){.reading = reading});
    if (!was_met && tracked->entry->sums[PERIOD_INTERVAL].is_active && tracked->entry->name)
        aggregator_count_met(aggregator_group(poll->reader->aggregator, tracked->entry->name));
}

/* Asks ever more rarely, so that a crowd of fibers that only wait costs next to nothing. */
static bool has_ended_unseen(const struct poll *poll, const struct tracked_fiber *fiber)
{
    const struct fiber_row *row = fiber->record;
    struct runtime *runtime = poll->reader->runtime;
    uint32_t polls = fiber->idle_polls;
    enum phase phase;

    return poll->sources->mode != EFFECTIVE_EXACT && poll->reader->fibers.count > ROWS_UNCHECKED &&
           polls >= 2 && (polls & (polls - 1)) == 0 &&
           runtime_read_phase(runtime, row->id, row->ref, &phase) && phase == PHASE_NONE;
}

static void read_fiber(struct poll *poll, struct tracked_fiber *fiber, struct reading *reading)
{
    struct tracked *tracked = &fiber->base;

    poll->reader->loader->globals->touched_rows[tracked->index] = false;
    reading_take(reading, &fiber->record->account, NULL, &tracked->cursor, poll->time);
    if (!reading->is_empty && !(poll->sources->abilities & SHOWS_WORKERS_ONLY))
        aggregate_fiber(poll, tracked, fiber->record, reading);
    poll_count_withheld(poll, reading->withheld_ns, &tracked->cursor.withheld_ns, 1);
    fiber->has_open_stay = reading->open_stays > 0;
    if (!reading->is_empty)
        fiber->idle_polls = 0;
}

static void poll_touched_fibers(struct poll *poll)
{
    struct reading reading;

    vec_each (fiber, &poll->reader->fibers) {
        if (fiber->has_open_stay || poll->reader->loader->globals->touched_rows[fiber->base.index])
            read_fiber(poll, fiber, &reading);
    }
}

/* Returns whether the row can go back. */
static bool poll_fiber(struct poll *poll, struct tracked_fiber *fiber, bool needs_room)
{
    struct reader *reader = poll->reader;
    struct tracked *tracked = &fiber->base;
    struct fiber_row *row = fiber->record;
    int64_t done_ns = (int64_t)__atomic_load_n(&row->done_ns, __ATOMIC_ACQUIRE);
    struct reading reading;

    read_fiber(poll, fiber, &reading);
    if (tracked->entry) {
        tracked->entry->phase = reading.open_phase;
        tracked->entry->state = done_ns || fiber->has_ended || reader->target->news.ended_ns
                                    ? FIBER_DONE
                                    : state_in(reading.open_phase);
        if (tracked->entry->state == FIBER_UNKNOWN)
            tracked->entry->state = read_state(poll, row, &reading);
        if (poll->kind == POLL_LAST && !row->group)
            aggregate_as_unnamed(poll, tracked->entry);
    }

    fiber->idle_polls += reading.is_empty;
    if (reading.open_stays > 0)
        return false;
    /* What happened after this poll period's end is left for the next one, and needs the row. */
    if (done_ns || fiber->is_forgotten)
        return done_ns <= poll->time.now_ns;
    fiber->has_ended = has_ended_unseen(poll, fiber);
    if (fiber->has_ended || (needs_room && reading.is_empty)) {
        fiber_table_forget(&reader->loader->fibers, reader->target, row->id);
        fiber->is_forgotten = true;
    }
    return false;
}

/* A second after the last poll, none of this is in the cache. */
static void prefetch(const struct tracked_fiber *fiber)
{
    const struct entry *entry = fiber->base.entry;

    for (size_t at = 0; at < sizeof(struct fiber_row); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)fiber->record + at);
    for (size_t at = 0; entry && at < sizeof *entry; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)entry + at);
}

void fibers_poll(struct poll *poll)
{
    struct reader *reader = poll->reader;
    bool needs_room = table_free_count(&reader->loader->tables[TABLE_ROWS]) < ROWS_LOW ||
                      (loader_is_shared(reader->loader) && reader->fibers.count > SHARED_ROWS_HIGH);
    size_t kept = 0;

    fibers_claim(reader);
    if (poll->kind == POLL_WINDOW) {
        poll_touched_fibers(poll);
        return;
    }
    vec_each (fiber, &reader->fibers) {
        if (fiber + 1 < reader->fibers.items + reader->fibers.count)
            prefetch(fiber + 1);
        if (poll_fiber(poll, fiber, needs_room))
            tracked_put_back(reader, TABLE_ROWS, &fiber->base, 0);
        else if (fiber != &reader->fibers.items[kept++])
            reader->fibers.items[kept - 1] = *fiber;
    }
    reader->fibers.count = kept;
}
