/* The counters of a runtime that shows only its workers. */
#include "capture/collect/poll.h"

#define WORKER_COUNTS (METRIC_BIT(METRIC_PARKS) | METRIC_BIT(METRIC_HANDOFFS))

/* The counters go on while they cannot be read, so the next read makes up for that time. */
static void catch_up(struct reader *reader, bool is_missed, struct poll_period *period)
{
    if (is_missed) {
        reader->counters_missed_ns += period->duration_ns;
    } else if (reader->counters_missed_ns) {
        period->late = WORKER_COUNTS | METRIC_BIT(METRIC_STEALS);
        period->late_ns = reader->counters_missed_ns;
        period->estimated |= period->late;
        reader->counters_missed_ns = 0;
    }
}

void scheduler_counters_read(struct poll *poll)
{
    struct runtime *runtime = poll->reader->runtime;
    struct poll_period *period = &poll->period;
    struct scheduler_counters *counters = &poll->counters;
    int64_t values[METRIC_COUNT];

    runtime_read_counters(runtime, poll->is_last, counters);
    period->known[ROW_WORKER] |= (counters->has_parks ? METRIC_BIT(METRIC_PARKS) : 0) |
                                 (counters->has_handoffs ? METRIC_BIT(METRIC_HANDOFFS) : 0);
    period->known[ROW_TOTALS] |= counters->has_steals ? METRIC_BIT(METRIC_STEALS) : 0;
    catch_up(poll->reader, counters->is_missed, period);
    /* Counts go with a queue, so those of the thread that handed it off go to the next. */
    vec_each (worker, &counters->workers)
        period->estimated |= worker->handoffs ? WORKER_COUNTS : 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        values[metric] = metric == METRIC_STEALS ? counters->steals : UNKNOWN;
    poll_add_row(poll, ROW_TOTALS, aggregator_totals(poll->reader->aggregator), values);
}

const struct worker_counters *scheduler_counters_of(const struct poll *poll,
                                                    const struct worker *worker)
{
    /* A new thread may get the stack, and so the thread pointer, of one that has ended. */
    vec_each (counters, &poll->counters.workers)
        if (counters->thread_pointer == worker->news.thread_pointer && !worker->news.has_exited)
            return counters;
    return NULL;
}

void scheduler_counters_describe(const struct poll *poll, const struct worker *worker,
                                 int64_t values[METRIC_COUNT])
{
    const struct worker_counters *counters =
        scheduler_counters_of(poll, worker) ?: &(struct worker_counters){0};

    if (!poll->counters.workers.count)
        return;
    values[METRIC_PARKS] = counters->parks;
    values[METRIC_HANDOFFS] = counters->handoffs;
    values[METRIC_QUEUE_LEN] = counters->queue_len < 0 ? UNKNOWN : counters->queue_len;
}
