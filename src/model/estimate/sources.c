#include "model/estimate/sources.h"

#include "base/clock.h"

#define M(identifier) METRIC_BIT(METRIC_##identifier)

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

static bool is_measured(const struct sources *sources, const struct metric_info *info)
{
    bool is_shown = (sources->abilities & info->needs) == info->needs;
    bool has_probes = sources->mode != EFFECTIVE_SAMPLE;
    bool shows_current_fiber = sources->abilities & SHOWS_CURRENT_FIBER;
    bool has_times = shows_current_fiber || sources->probed_ns > 0;

    if (sources->abilities & SHOWS_QUEUES &&
        (info->source == FROM_QUEUE_SAMPLES || info == &metric_table[METRIC_QUEUED] ||
         info == &metric_table[METRIC_QUEUED_P99]))
        return true;
    if (info->source == FROM_QUEUE_SAMPLES)
        return false;
    if (sources->mode == EFFECTIVE_EXACT && info->source != FROM_STEAL_PROBES)
        return is_shown;
    switch (info->source) {
    case FROM_POLL:
        return true;
    case FROM_SAMPLES:
        return has_times;
    case FROM_GAP_HOOK:
        return shows_current_fiber ? sources->gaps_ns > 0 : has_times;
    case FROM_SLICE_BURSTS:
        return is_shown && has_probes && has_times;
    case FROM_WORKER_BURSTS:
        return is_shown && sources->probed_ns > 0;
    case FROM_STEAL_PROBES:
        return is_shown && has_probes && sources_saw_steals(sources);
    case FROM_FIBER_SCANS:
        return sources->fiber_scan_ns > 0;
    default:
        return false;
    }
}

static metric_set estimated(const struct sources *sources, metric_set known)
{
    if (sources->late_workers)
        return known & ~M(QUEUE_LEN);
    if (sources->mode == EFFECTIVE_EXACT)
        return when(sources->is_seeding, M(FIBERS) | metrics_from(FROM_FIBER_SCANS));

    bool has_all_gaps =
        sources->abilities & SHOWS_CURRENT_FIBER && sources->gaps_ns >= sources->duration_ns;
    bool has_own_counts =
        sources->mode == EFFECTIVE_SAMPLE && sources->abilities & SHOWS_WORKER_COUNTS;
    return known & ~(M(QUEUE_LEN) | when(has_all_gaps, metrics_from(FROM_GAP_HOOK)) |
                     when(sources->counts_all_steals, M(STEALS)) |
                     when(has_own_counts, M(SLICES) | M(STEALS)));
}

void sources_describe(const struct sources *sources, struct poll_period *poll_period)
{
    bool is_exact = sources->mode == EFFECTIVE_EXACT;
    metric_set known = 0, waits = metrics_from(FROM_FIBER_SCANS);
    metric_set own_counts = when(sources->abilities & SHOWS_WORKER_COUNTS,
                                 M(SLICES) | when(sources->abilities & SHOWS_STEALS, M(STEALS)));
    /* A fiber scan looks at too few fibers to speak for any one of them. */
    metric_set by_fiber_scan = when(!is_exact, waits);
    /* Nor do a few windows. */
    metric_set extrapolated =
        when(sources->extrapolates_gaps, metrics_from(FROM_GAP_HOOK)) |
        when(sources->extrapolates_steals && sources->abilities & SHOWS_STEALS, M(STEALS));

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        known |= when(is_measured(sources, &metric_table[metric]), METRIC_BIT(metric));
    known |= extrapolated;
    known &= ~when(sources->misses_steals, M(STEALS)) & ~when(sources->is_blind, ~M(FIBERS));
    known &= ~when(sources->abilities & SHOWS_WORKERS_ONLY, M(FIBERS) | M(SCHEDULER));
    poll_period->duration_ns = sources->duration_ns;
    poll_period->mode = sources->mode;
    poll_period->probed_ns = sources->probed_ns;
    poll_period->basis_ns = sources->basis_ns;
    poll_period->sample_hz =
        is_exact ? 0 : (NS_PER_S + sources->sample_period_ns / 2) / sources->sample_period_ns;
    poll_period->known[ROW_GROUP] = known & in_scope(IN_GROUP);
    poll_period->known[ROW_TOTALS] = poll_period->known[ROW_GROUP] | own_counts;
    poll_period->known[ROW_FIBER] = known & in_scope(IN_FIBER) & ~by_fiber_scan & ~extrapolated;
    /* A parked fiber is on no worker. */
    poll_period->known[ROW_WORKER] =
        (known | own_counts) & in_scope(IN_WORKER) & ~by_fiber_scan & ~(waits & ~M(QUEUED));
    poll_period->estimated = estimated(sources, known | own_counts);
}
