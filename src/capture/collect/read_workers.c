#include <stdio.h>
#include <string.h>

#include "capture/collect/poll.h"
#include "runtimes/jvm/agent/agent.h"

#define WORKER_PHASES (PHASES_UP_TO(PHASE_SYSCALL) | 1U << PHASE_SCHEDULER | 1U << PHASE_IDLE)

void workers_claim(struct reader *reader)
{
    struct table *table = loader_table(reader->loader, TABLE_WORKERS);

    for (uint32_t index; (index = table_claim(table, reader->target->index));)
        vec_push(&reader->workers)->view.index = index;
}

int64_t workers_count(const struct reader *reader)
{
    int64_t count = 0;

    vec_each (view, &reader->workers) {
        const struct worker *worker = reader_record(reader, TABLE_WORKERS, view->view.index);

        count += worker->news.is_worker != 0;
    }
    return count;
}

struct worker *reader_thread(struct reader *reader, size_t number)
{
    if (number >= reader->workers.count)
        workers_claim(reader);
    if (number >= reader->workers.count)
        return NULL;
    return reader_record(reader, TABLE_WORKERS, reader->workers.items[number].view.index);
}

void reader_skip_history(struct reader *reader)
{
    workers_claim(reader);
    vec_each (view, &reader->workers) {
        const struct worker *worker = reader_record(reader, TABLE_WORKERS, view->view.index);

        view->counts[WORKER_OWN_SLICES] = worker->counts[WORKER_OWN_SLICES];
        view->counts[WORKER_OWN_STEALS] = worker->counts[WORKER_OWN_STEALS];
    }
}

static void read_worker(struct poll *poll, struct tracked_worker *view)
{
    struct worker *worker = reader_record(poll->reader, TABLE_WORKERS, view->view.index);

    view->has_exited = __atomic_load_n(&worker->news.has_exited, __ATOMIC_ACQUIRE);
    reading_take(&view->reading, &worker->account, NULL, &view->view.cursor, poll->time);
    reading_limit(&view->reading, &view->view.cursor, WORKER_PHASES, poll->sources->duration_ns);
    for (enum worker_counter counter = 0; counter < WORKER_COUNTERS; counter++) {
        int64_t gained = reading_take_count(&worker->counts[counter], &view->counts[counter]);

        /* The runtime's own counts are the target's to write, and may be anything. */
        view->gains[counter] = (uint64_t)gained >> 44 ? 0 : gained;
    }
}

void workers_read(struct poll *poll)
{
    struct activity *activity = &poll->activity;

    workers_claim(poll->reader);
    vec_each (view, &poll->reader->workers) {
        const struct reading *reading = &view->reading;
        const int64_t *gains = view->gains;

        read_worker(poll, view);
        activity->sampled_ns +=
            reading->counts[COUNT_SAMPLED_NS] + gains[WORKER_SAMPLED_SCHEDULER_NS];
        activity->burst_cpu_ns += reading->ns[PHASE_CPU] + reading->ns[PHASE_SCHEDULER];
        activity->burst_cost_ns += gains[WORKER_WINDOW_COST_NS];
        activity->burst_slices += reading->counts[COUNT_SLICES];
        activity->burst_steals += reading->counts[COUNT_STEALS];
        activity->own_slices += gains[WORKER_OWN_SLICES];
        activity->own_steals += gains[WORKER_OWN_STEALS];
        poll->period.samples += gains[WORKER_SAMPLES];
        poll->period.probe_hits += gains[WORKER_HITS];
        for (enum token_bucket_id token_bucket = 0; token_bucket < TOKEN_BUCKETS; token_bucket++)
            poll->period.cost_ns += gains[WORKER_COST_NS + token_bucket];
    }
}

/* With probes alone, a slice that outlasts a burst is never seen, but samples show its CPU time. */
static void aggregate_unattributed(struct poll *poll, const struct tracked_worker *view,
                                   int64_t values[METRIC_COUNT])
{
    int64_t missing_ns = estimate_unattributed_ns(&poll->estimator, &view->reading, view->gains);
    int64_t room_ns = poll->sources->duration_ns - values[METRIC_RUN];
    int64_t missing[METRIC_COUNT];

    if (missing_ns <= 0)
        return;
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

static void aggregate_worker(struct poll *poll, struct tracked_worker *view,
                             const struct worker *worker)
{
    int64_t values[METRIC_COUNT];

    if (!view->view.entry)
        view->view.entry = aggregator_add_worker(poll->reader->aggregator, worker->tid);
    name_worker(poll->reader->runtime, view->view.entry, worker);
    view->view.entry->fiber =
        poll->sources->mode == EFFECTIVE_EXACT ? worker->locked.current.id : 0;
    estimator_remember(&poll->estimator, &view->view.bursts, &view->reading);
    estimate(&poll->estimator, &view->reading, &view->view.bursts, values);
    extrapolate(&view->extrapolation, poll->sources, values);
    estimate_cap(&poll->estimator, values);
    aggregate_unattributed(poll, view, values);
    estimate_worker(&poll->estimator, &view->reading, view->gains, values);
    if (values[METRIC_SLICES] > 0 && poll->sources->abilities & HAS_AGENT)
        poll->period.cost_ns += values[METRIC_SLICES] * AGENT_SLICE_COST_NS;
    values[METRIC_QUEUE_LEN] = worker->news.queue_len < 0 ? UNKNOWN : worker->news.queue_len;
    scheduler_counters_describe(poll, worker, values);
    poll_add_row(poll, ROW_WORKER, view->view.entry, values);
    poll_add_histograms(poll, worker->histograms, &view->reading, values[METRIC_SLICES],
                        view->view.entry, NULL);
}

void workers_aggregate(struct poll *poll)
{
    struct reader *reader = poll->reader;
    size_t kept = 0;

    vec_each (view, &reader->workers) {
        struct worker *worker = reader_record(reader, TABLE_WORKERS, view->view.index);

        if (worker->news.is_worker || view->view.entry || scheduler_counters_of(poll, worker))
            aggregate_worker(poll, view, worker);
        finding_inputs_read_worker(poll, view->view.entry, worker);
        if (!view->has_exited) {
            reader->workers.items[kept++] = *view;
            continue;
        }
        if (view->view.entry)
            view->view.entry->is_closed = true;
        reader_put_back(reader, TABLE_WORKERS, view->view.index, worker->histograms);
    }
    reader->workers.count = kept;
}
