#include "model/estimate/sources.h"

#include "base/clock.h"

#define M(identifier) METRIC_BIT(METRIC_##identifier)

enum knowledge {
    NOT_MEASURED,
    COUNTED,
    INFERRED, /* from samples or windows */
};

static metric_set when(bool condition, metric_set metrics)
{
    return condition ? metrics : 0;
}

static metric_set in_scope(enum metric_scope scope)
{
    metric_set metrics = 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        metrics |= when(metric_table[metric].scope & scope, METRIC_BIT(metric));
    return metrics;
}

static enum knowledge inferred_if(bool condition)
{
    return condition ? INFERRED : NOT_MEASURED;
}

static enum knowledge knowledge_of(const struct sources *sources, enum metric metric)
{
    const struct metric_info *info = &metric_table[metric];
    unsigned abilities = sources->abilities;
    bool is_shown = (abilities & info->needs) == info->needs;
    bool has_bursts = sources->mode == EFFECTIVE_BURST;
    bool is_readable = abilities & SHOWS_CURRENT_FIBER;
    bool has_all_gaps = is_readable && sources->gaps != SOURCE_IN_WINDOWS;
    bool has_queues = abilities & SHOWS_QUEUES && sources->is_sampled;

    if (sources->mode == EFFECTIVE_EXACT && is_shown && metric != METRIC_DELAY_CAUSED)
        return COUNTED;
    switch (info->source) {
    case FROM_POLL:
        return COUNTED;
    case FROM_SAMPLES:
        return inferred_if(is_readable || has_bursts);
    case FROM_GAP_HOOK:
        return has_all_gaps ? COUNTED : inferred_if(is_readable || has_bursts);
    case FROM_QUEUE_SAMPLES:
        return inferred_if(has_queues);
    case FROM_STEAL_PROBES:
        if (is_shown && has_bursts && sources->steals != SOURCE_IN_WINDOWS)
            return sources->steals == SOURCE_CONSTANT ? COUNTED : NOT_MEASURED;
        return inferred_if(is_shown && has_bursts);
    case FROM_FIBER_SCANS:
        if (sources->mode == EFFECTIVE_EXACT || !(abilities & SHOWS_FIBER_LIST))
            return NOT_MEASURED;
        return has_all_gaps && metric_is_timed_by_gap_hook(metric) ? COUNTED : INFERRED;
    default:
        return inferred_if(is_shown && has_bursts);
    }
}

void sources_describe(const struct sources *sources, struct poll_period *poll_period)
{
    static const enum metric_scope scopes[ROW_KINDS] = {IN_GROUP, IN_GROUP, IN_FIBER, IN_WORKER};
    unsigned abilities = sources->abilities;
    bool is_exact = sources->mode == EFFECTIVE_EXACT;
    metric_set known = 0, inferred = 0, parks = metrics_from(FROM_FIBER_SCANS);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        enum knowledge knowledge = knowledge_of(sources, metric);

        known |= when(knowledge != NOT_MEASURED, METRIC_BIT(metric));
        inferred |= when(knowledge == INFERRED, METRIC_BIT(metric));
    }
    known &= ~when(abilities & SHOWS_WORKERS_ONLY, M(FIBERS) | M(SCHEDULER));

    metric_set own_counts = when(
        !is_exact && abilities & SHOWS_WORKER_COUNTS,
        M(SLICES) | when(abilities & SHOWS_STEALS && !(known & ~inferred & M(STEALS)), M(STEALS)));
    metric_set by_kind[ROW_KINDS] = {
        [ROW_TOTALS] = known | own_counts,
        [ROW_GROUP] = known,
        /* Picks from a queue or a list are too few to speak for any one fiber. */
        [ROW_FIBER] = known & ~when(!is_exact, parks) & ~(inferred & M(QUEUED)),
        /* A parked fiber is on no worker. */
        [ROW_WORKER] = (known | own_counts) & ~parks,
    };
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        /* The runtime counts on while we are blind. */
        metric_set kept = M(FIBERS) | when(kind == ROW_TOTALS || kind == ROW_WORKER, own_counts);

        poll_period->known[kind] =
            by_kind[kind] & in_scope(scopes[kind]) & ~when(sources->is_blind, ~kept);
        poll_period->inferred[kind] = poll_period->known[kind] & inferred;
        poll_period->lapsed[kind] = poll_period->known[kind] & ~kept;
    }
    poll_period->inferred[ROW_TOTALS] |= own_counts & poll_period->known[ROW_TOTALS];
    poll_period->inferred[ROW_WORKER] &= ~own_counts;
    poll_period->own[ROW_WORKER] = own_counts & poll_period->known[ROW_WORKER];

    poll_period->lapse_ns = sources->lapse_ns;
    poll_period->duration_ns = sources->duration_ns;
    poll_period->mode = sources->mode;
    poll_period->probed_ns = sources->probed_ns;
    poll_period->cpu_ns = sources->cpu_ns;
    poll_period->basis_ns = sources->basis_ns;
    poll_period->sample_hz =
        is_exact ? 0 : (NS_PER_S + sources->sample_period_ns / 2) / sources->sample_period_ns;
    poll_period->estimated = (known & inferred) | when(!is_exact, M(FIBERS)) |
                             when(sources->late_workers, known & ~M(QUEUE_LEN)) |
                             when(is_exact && sources->is_seeding, M(FIBERS) | M(QUEUED) | parks);
}
