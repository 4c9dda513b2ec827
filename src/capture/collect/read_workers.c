#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "capture/collect/poll.h"
#include "runtimes/jvm/agent/agent.h"

#define WORKER_PHASES (PHASES_UP_TO(PHASE_SYSCALL) | 1U << PHASE_SCHEDULER | 1U << PHASE_IDLE)

void workers_claim(struct reader *reader)
{
    struct table *table = &reader->loader->tables[TABLE_WORKERS];

    for (uint32_t index; (index = table_claim(table, reader->target->index));)
        *vec_push(&reader->workers) =
            (struct tracked_worker){table_record(table, index), .base.index = index};
}

int64_t workers_count(const struct reader *reader)
{
    int64_t count = 0;

    vec_each (worker, &reader->workers)
        count += worker->record->news.is_worker != 0;
    return count;
}

struct worker *reader_thread(struct reader *reader, size_t number)
{
    if (number >= reader->workers.count)
        workers_claim(reader);
    return number < reader->workers.count ? reader->workers.items[number].record : NULL;
}

void reader_skip_history(struct reader *reader)
{
    struct scheduler_counters since_open = {0};

    runtime_read_counters(reader->runtime, false, &since_open);
    free(since_open.workers.items);
    gc_skip_history(reader);
    workers_claim(reader);
    vec_each (worker, &reader->workers) {
        worker->counts[WORKER_OWN_SLICES] = worker->record->counts[WORKER_OWN_SLICES];
        worker->counts[WORKER_OWN_STEALS] = worker->record->counts[WORKER_OWN_STEALS];
    }
}

static void read_worker(struct poll *poll, struct tracked_worker *worker)
{
    worker->has_exited = __atomic_load_n(&worker->record->news.has_exited, __ATOMIC_ACQUIRE);
    reading_take(&worker->reading, &worker->record->account, NULL, &worker->base.cursor,
                 poll->time);
    reading_limit(&worker->reading, &worker->base.cursor, WORKER_PHASES,
                  poll->sources->duration_ns);
    poll_count_withheld(poll, worker->reading.withheld_ns, &worker->base.cursor.withheld_ns, 1);
    for (enum worker_counter counter = 0; counter < WORKER_COUNTERS; counter++) {
        int64_t gained =
            reading_take_count(&worker->record->counts[counter], &worker->counts[counter]);

        /* The runtime's own counts are the target's to write, and may be anything. */
        worker->gains[counter] = (uint64_t)gained >> 44 ? 0 : gained;
    }
}

/* Probes stop when their source runs out, a little before the poll that ends exact mode. Only the
 * runtime has counted the slices in between, and they go to the next poll period. */
static void take_own_slices(struct poll *poll)
{
    struct activity *activity = &poll->activity;
    int64_t *unprobed = &poll->reader->unprobed_slices;

    activity->slice_step = 1;
    if (poll->sources->abilities & HAS_AGENT)
        poll->period.cost_ns += activity->own_slices * AGENT_SLICE_COST_NS;
    if (poll->sources->mode == EFFECTIVE_EXACT) {
        *unprobed += activity->own_slices - activity->burst_slices;
    } else {
        activity->own_slices += MAX(*unprobed, 0);
        *unprobed = 0;
    }
}

void workers_read(struct poll *poll)
{
    struct activity *activity = &poll->activity;

    workers_claim(poll->reader);
    vec_each (worker, &poll->reader->workers) {
        const struct reading *reading = &worker->reading;
        const int64_t *gains = worker->gains;

        read_worker(poll, worker);
        activity->sampled_ns += reading->counts[COUNT_CPU_NS] + gains[WORKER_SAMPLED_SCHEDULER_NS];
        activity->burst_cpu_ns += reading->ns[PHASE_CPU] + reading->ns[PHASE_SCHEDULER];
        activity->burst_cost_ns += gains[WORKER_WINDOW_COST_NS];
        activity->burst_slices += reading->counts[COUNT_SLICES];
        activity->queued_ns += reading->counts[COUNT_QUEUED_NS];
        activity->queued_squares += reading->counts[COUNT_QUEUED_SQUARES];
        activity->own_slices += gains[WORKER_OWN_SLICES];
        activity->own_steals += gains[WORKER_OWN_STEALS];
        poll->period.samples += gains[WORKER_SAMPLES];
        poll->period.probe_hits += gains[WORKER_HITS];
        for (enum cost_source id = 0; id < COST_SOURCES; id++)
            poll->period.cost_ns += gains[WORKER_COST_NS + id];
    }
    if (poll->sources->abilities & SHOWS_WORKER_COUNTS)
        take_own_slices(poll);
}

/* The kernel keeps a name's start. From JDK 26, a JVM gives it both ends around "..". */
static bool is_cut_from(const char *whole, const char *cut)
{
    const char *dots = strstr(cut, "..");
    size_t length = strlen(whole), kept = strlen(cut);

    return length > kept && (strncmp(whole, cut, kept) == 0 ||
                             (dots && strncmp(whole, cut, dots - cut) == 0 &&
                              strcmp(whole + length - strlen(dots + 2), dots + 2) == 0));
}

/* The runtime is asked only for the rest of a name that the kernel has cut short. */
static void name_worker(struct runtime *runtime, struct entry *entry, const struct worker *worker)
{
    char start[sizeof worker->news.name], whole[WORKER_NAME_SIZE];
    size_t kept = sizeof start - 1;

    snprintf(start, sizeof start, "%.*s", (int)kept, worker->news.name);
    if (entry->name && strlen(start) == kept && is_cut_from(entry->name, start))
        return;

    bool is_longer =
        strlen(start) == kept && !worker->news.has_exited &&
        runtime_name_worker(runtime, worker->news.thread_pointer, whole, sizeof whole) &&
        is_cut_from(whole, start);
    aggregator_name_worker(entry, is_longer ? whole : start);
}

static void aggregate_worker(struct poll *poll, struct tracked_worker *worker)
{
    const struct worker *record = worker->record;
    struct reading *reading = &worker->reading;

    if (!worker->base.entry)
        worker->base.entry = aggregator_add_worker(poll->reader->aggregator, record->tid);
    name_worker(poll->reader->runtime, worker->base.entry, record);
    worker->base.entry->fiber =
        poll->sources->mode == EFFECTIVE_EXACT ? record->locked.current.id : 0;
    poll_add_histograms(poll, &worker->base, record->histograms, reading, NULL);
    poll_add_row(poll, ROW_WORKER, worker->base.entry,
                 &(struct observation){reading, .worker_counts = worker->gains});
    if (poll->period.own[ROW_WORKER] & METRIC_BIT(METRIC_SLICES))
        poll_add_value(worker->base.entry, METRIC_SLICES, worker->gains[WORKER_OWN_SLICES]);
    if (poll->period.own[ROW_WORKER] & METRIC_BIT(METRIC_STEALS))
        poll_add_value(worker->base.entry, METRIC_STEALS, worker->gains[WORKER_OWN_STEALS]);
    if (!poll->sources->is_blind && record->news.queue_len >= 0)
        poll_add_value(worker->base.entry, METRIC_QUEUE_LEN, record->news.queue_len);
    scheduler_counters_add(poll, record, worker->base.entry);
}

void workers_aggregate(struct poll *poll)
{
    struct reader *reader = poll->reader;
    size_t kept = 0;

    vec_each (worker, &reader->workers) {
        if (worker->record->news.is_worker || worker->base.entry ||
            scheduler_counters_of(poll, worker->record))
            aggregate_worker(poll, worker);
        finding_inputs_read_worker(poll, worker->base.entry, worker->record);
        if (worker->has_exited)
            tracked_put_back(reader, TABLE_WORKERS, &worker->base, worker->record->histograms);
        else
            reader->workers.items[kept++] = *worker;
    }
    reader->workers.count = kept;
}
