/* The counters of a runtime that shows only its workers. */
#include "capture/collect/views.h"

#define WORKER_COUNTS (METRIC_BIT(METRIC_PARKS) | METRIC_BIT(METRIC_HANDOFFS))

/* The counters go on while they cannot be read, so the next read makes up for that time. */
static void catch_up(struct reader *reader, bool is_missed, struct poll_period *poll_period)
{
    if (is_missed) {
        reader->pool_missed_ns += poll_period->duration_ns;
    } else if (reader->pool_missed_ns) {
        poll_period->late = WORKER_COUNTS | METRIC_BIT(METRIC_STEALS);
        poll_period->late_ns = reader->pool_missed_ns;
        poll_period->estimated |= poll_period->late;
        reader->pool_missed_ns = 0;
    }
}

void pool_read(struct pass *pass)
{
    struct runtime *runtime = pass->reader->runtime;
    struct poll_period *poll_period = &pass->poll_period;
    struct scheduler_counters *news = &pass->pool;
    int64_t values[METRIC_COUNT];

    runtime_read_counters(runtime, pass->is_last, news);
    /* The news may be of threads that have started since the workers were read. */
    if (news->workers.count)
        workers_claim(pass->reader);
    poll_period->known[ROW_WORKER] |= news->has_worker_counts ? WORKER_COUNTS : 0;
    poll_period->known[ROW_TOTALS] |= news->has_steals ? METRIC_BIT(METRIC_STEALS) : 0;
    catch_up(pass->reader, news->is_missed, poll_period);
    /* Counts go with a queue, so those of the thread that handed it off go to the next. */
    vec_each (worker, &news->workers)
        poll_period->estimated |= worker->handoffs ? WORKER_COUNTS : 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        values[metric] = metric == METRIC_STEALS ? news->steals : UNKNOWN;
    pass_enter(pass, ROW_TOTALS, aggregator_totals(pass->reader->aggregator), values);
}

const struct worker_counters *counters_of_worker(const struct pass *pass,
                                                 const struct worker *worker)
{
    /* A new thread may get the stack, and so the thread pointer, of one that has ended. */
    vec_each (news, &pass->pool.workers)
        if (news->thread_pointer == worker->news.thread_pointer && !worker->news.has_exited)
            return news;
    return NULL;
}

void pool_describe_worker(const struct pass *pass, const struct worker *worker,
                          int64_t values[METRIC_COUNT])
{
    const struct worker_counters *news =
        counters_of_worker(pass, worker) ?: &(struct worker_counters){0};

    if (!pass->pool.workers.count)
        return;
    values[METRIC_PARKS] = news->parks;
    values[METRIC_HANDOFFS] = news->handoffs;
    values[METRIC_QUEUE_LEN] = news->queue_len < 0 ? UNKNOWN : news->queue_len;
}
