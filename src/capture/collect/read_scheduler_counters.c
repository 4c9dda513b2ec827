/* What a runtime counts for itself, which is preferred to an estimate. */
#include <string.h>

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

/* Takes those of the metrics that probes do not count in this poll period. */
static void prefer_own(struct poll_period *period, enum row_kind kind, metric_set metrics)
{
    metrics &= ~period->known[kind] | period->inferred[kind];
    period->known[kind] |= metrics;
    period->own[kind] |= metrics;
    period->inferred[kind] &= ~metrics;
}

static void take_waits(struct poll *poll)
{
    const struct scheduler_counters *counters = &poll->counters;
    struct length_sample sample = {.is_scaled = true};
    struct distribution waits;

    memcpy(waits.weights, counters->waits, sizeof waits.weights);
    distribution_add(&sample.lengths, &waits, counters->wait_step);
    sample.observations = distribution_count(&waits);
    entry_sample_lengths(aggregator_totals(poll->reader->aggregator), HISTOGRAM_QUEUED, &sample);
}

void scheduler_counters_read(struct poll *poll)
{
    struct poll_period *period = &poll->period;
    struct scheduler_counters *counters = &poll->counters;

    runtime_read_counters(poll->reader->runtime, poll->kind == POLL_LAST, counters);
    if (poll->sources->is_blind)
        return;
    prefer_own(period, ROW_WORKER,
               (counters->has_parks ? METRIC_BIT(METRIC_PARKS) : 0) |
                   (counters->has_handoffs ? METRIC_BIT(METRIC_HANDOFFS) : 0));
    period->estimated &= ~period->own[ROW_WORKER] | ~WORKER_COUNTS;
    if (counters->has_steals && !(period->known[ROW_TOTALS] & METRIC_BIT(METRIC_STEALS))) {
        prefer_own(period, ROW_TOTALS, METRIC_BIT(METRIC_STEALS));
        poll_add_value(aggregator_totals(poll->reader->aggregator), METRIC_STEALS,
                       counters->steals);
    }
    catch_up(poll->reader, counters->is_missed, period);
    /* Counts go with a queue, so those of the thread that handed it off go to the next. */
    vec_each (worker, &counters->workers)
        period->estimated |= worker->handoffs ? WORKER_COUNTS : 0;

    if (poll->sources->mode != EFFECTIVE_EXACT && counters->has_waits)
        take_waits(poll);
    if (poll->sources->mode == EFFECTIVE_EXACT || !counters->slice_step)
        return;
    poll->activity.own_slices = counters->slices;
    poll->activity.slice_step = counters->slice_step;
    period->known[ROW_TOTALS] |= METRIC_BIT(METRIC_SLICES);
    period->inferred[ROW_TOTALS] |= METRIC_BIT(METRIC_SLICES);
    period->estimated |= counters->slice_step > 1 ? METRIC_BIT(METRIC_SLICES) : 0;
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

void scheduler_counters_add(const struct poll *poll, const struct worker *worker,
                            struct entry *entry)
{
    const struct worker_counters *counters = scheduler_counters_of(poll, worker);

    if (counters && poll->period.own[ROW_WORKER] & METRIC_BIT(METRIC_PARKS))
        poll_add_value(entry, METRIC_PARKS, counters->parks);
    if (counters && poll->period.own[ROW_WORKER] & METRIC_BIT(METRIC_HANDOFFS))
        poll_add_value(entry, METRIC_HANDOFFS, counters->handoffs);
    /* No sample has found it awake, so nothing is queued for it. */
    if (poll->counters.workers.count && worker->news.queue_len < 0 &&
        poll->sources->abilities & SHOWS_QUEUES)
        poll_add_value(entry, METRIC_QUEUE_LEN, 0);
}
