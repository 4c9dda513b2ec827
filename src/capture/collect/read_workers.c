#include <stdio.h>
#include <string.h>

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
        activity->burst_steals += reading->counts[COUNT_STEALS];
        activity->own_slices += gains[WORKER_OWN_SLICES];
        activity->own_steals += gains[WORKER_OWN_STEALS];
        poll->period.samples += gains[WORKER_SAMPLES];
        poll->period.probe_hits += gains[WORKER_HITS];
        for (enum token_bucket_id id = 0; id < TOKEN_BUCKETS; id++)
            poll->period.cost_ns += gains[WORKER_COST_NS + id];
    }
}

/* With probes alone, a slice that outlasts a burst is never seen, but samples show its CPU time. */
static void aggregate_unattributed(struct poll *poll, const struct tracked_worker *worker,
                                   int64_t values[METRIC_COUNT])
{
    int64_t missing_ns =
        estimate_unattributed_ns(&poll->estimator, &worker->reading, worker->gains);
    int64_t room_ns = poll->sources->duration_ns - values[METRIC_RUN];
    int64_t missing[METRIC_COUNT];

    if (missing_ns <= 0)
        return;
    poll_count_clamp(poll, missing_ns - room_ns);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        missing[metric] = UNKNOWN;
    missing[METRIC_RUN] = missing[METRIC_CPU] = missing_ns < room_ns ? missing_ns : room_ns;
    values[METRIC_RUN] += missing[METRIC_RUN];
    values[METRIC_CPU] += missing[METRIC_CPU];
    poll_add_row(poll, ROW_GROUP, aggregator_group(poll->reader->aggregator, "(unattributed)"),
                 missing);
    poll_add_row(poll, ROW_TOTALS, aggregator_totals(poll->reader->aggregator), missing);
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
    int64_t values[METRIC_COUNT];

    if (!worker->base.entry)
        worker->base.entry = aggregator_add_worker(poll->reader->aggregator, record->tid);
    name_worker(poll->reader->runtime, worker->base.entry, record);
    worker->base.entry->fiber =
        poll->sources->mode == EFFECTIVE_EXACT ? record->locked.current.id : 0;
    estimator_remember(&poll->estimator, &worker->base.bursts, &worker->reading);
    estimate(&poll->estimator, &worker->reading, &worker->base.bursts, values);
    extrapolate(&worker->extrapolation, poll->sources, values);
    poll_count_clamp(poll, estimate_cap(&poll->estimator, values));
    aggregate_unattributed(poll, worker, values);
    poll_count_clamp(poll,
                     estimate_worker(&poll->estimator, &worker->reading, worker->gains, values));
    if (values[METRIC_SLICES] > 0 && poll->sources->abilities & HAS_AGENT)
        poll->period.cost_ns += values[METRIC_SLICES] * AGENT_SLICE_COST_NS;
    values[METRIC_QUEUE_LEN] = record->news.queue_len < 0 ? UNKNOWN : record->news.queue_len;
    scheduler_counters_describe(poll, record, values);
    poll_add_row(poll, ROW_WORKER, worker->base.entry, values);
    poll_add_histograms(poll, &worker->base, record->histograms, &worker->reading,
                        values[METRIC_SLICES], NULL);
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
