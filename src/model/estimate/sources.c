#include "model/estimate/sources.h"

#include "base/clock.h"
#include "runtimes/runtime.h"

#define M(identifier) METRIC_BIT(METRIC_##identifier)

#define GAP_METRICS (M(OFFCPU) | M(BLOCKED) | M(PREEMPTED) | M(THROTTLED) | M(GAPS) | M(GAP_MAX))
#define SLICE_METRICS (M(SLICES) | M(SLICE_P50) | M(SLICE_P99) | M(PREEMPTIONS) | M(MIGRATIONS))
#define PARK_METRICS                                                                   \
    (M(PARKED) | M(PARKED_IO) | M(PARKED_TIMER) | M(PARKED_LOCK) | M(PARKED_CHANNEL) | \
     M(PARKED_SYSCALL) | M(PARKED_GC) | M(PARKED_OTHER))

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

static metric_set known_anywhere(const struct sources *sources)
{
    unsigned shows = sources->abilities;
    bool is_exact = sources->mode == EFFECTIVE_EXACT;
    bool has_probes = sources->mode != EFFECTIVE_SAMPLE;
    bool is_readable = shows & SHOWS_CURRENT_FIBER;
    bool has_times = is_exact || is_readable || sources->probed_ns > 0;
    bool has_gaps = is_exact || (is_readable ? sources->gaps_ns > 0 : has_times);

    return M(FIBERS) | M(QUEUE_LEN) | when(has_times, M(RUN) | M(CPU) | M(SLICE_MAX)) |
           when(has_times, M(SCHEDULER) | M(IDLE)) | when(has_gaps, GAP_METRICS) |
           when(has_probes && has_times, SLICE_METRICS) |
           when(is_exact && shows & SHOWS_READY, M(QUEUED) | M(QUEUED_P99) | PARK_METRICS) |
           when(!is_exact && sources->fiber_scan_ns > 0, M(QUEUED) | PARK_METRICS) |
           when(has_probes && shows & SHOWS_STEALS && sources_saw_steals(sources), M(STEALS)) |
           when(sources->probed_ns > 0 || is_exact,
                when(shows & SHOWS_PARKS, M(PARKS)) | when(shows & SHOWS_IO_POLLS, M(IO_POLLS)) |
                    when(shows & SHOWS_EXTERNAL_POLLS, M(EXTERNAL_POLLS)) |
                    when(shows & SHOWS_HANDOFFS, M(HANDOFFS)));
}

static metric_set estimated(const struct sources *sources, metric_set known)
{
    if (sources->late_workers)
        return known & ~M(QUEUE_LEN);
    if (sources->mode == EFFECTIVE_EXACT)
        return when(sources->is_seeding, M(FIBERS) | M(QUEUED) | PARK_METRICS);

    bool has_all_gaps =
        sources->abilities & SHOWS_CURRENT_FIBER && sources->gaps_ns >= sources->duration_ns;
    bool has_own_counts =
        sources->mode == EFFECTIVE_SAMPLE && sources->abilities & SHOWS_WORKER_COUNTS;
    return known & ~(M(QUEUE_LEN) | when(has_all_gaps, GAP_METRICS) |
                     when(sources->counts_all_steals, M(STEALS)) |
                     when(has_own_counts, M(SLICES) | M(STEALS)));
}

void sources_describe(const struct sources *sources, struct poll_period *poll_period)
{
    bool is_exact = sources->mode == EFFECTIVE_EXACT;
    metric_set known = known_anywhere(sources);
    metric_set own_counts = when(sources->abilities & SHOWS_WORKER_COUNTS,
                                 M(SLICES) | when(sources->abilities & SHOWS_STEALS, M(STEALS)));
    /* A fiber scan looks at too few fibers to speak for any one of them. */
    metric_set by_fiber_scan = when(!is_exact, M(QUEUED) | PARK_METRICS);
    /* Nor do a few windows. */
    metric_set recent_rates =
        when(sources->extrapolates_gaps, GAP_METRICS) |
        when(sources->extrapolates_steals && sources->abilities & SHOWS_STEALS, M(STEALS));

    known |= recent_rates;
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
    poll_period->known[ROW_FIBER] = known & in_scope(IN_FIBER) & ~by_fiber_scan & ~recent_rates;
    /* A parked fiber is on no worker. */
    poll_period->known[ROW_WORKER] =
        (known | own_counts) & in_scope(IN_WORKER) & ~by_fiber_scan & ~PARK_METRICS;
    poll_period->estimated = estimated(sources, known | own_counts);
}
