#include "model/estimate/method.h"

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

static metric_set known_anywhere(const struct method *method)
{
    unsigned shows = method->abilities;
    bool is_exact = method->mode == EFFECTIVE_EXACT;
    bool has_probes = method->mode != EFFECTIVE_SAMPLE;
    bool is_readable = shows & SHOWS_CURRENT_FIBER;
    bool has_times = is_exact || is_readable || method->probed_ns > 0;
    bool has_gaps = is_exact || (is_readable ? method->gaps_ns > 0 : has_times);

    return M(FIBERS) | M(QUEUE_LEN) | when(has_times, M(RUN) | M(CPU) | M(SLICE_MAX)) |
           when(has_times, M(SCHEDULER) | M(IDLE)) | when(has_gaps, GAP_METRICS) |
           when(has_probes && has_times, SLICE_METRICS) |
           when(is_exact && shows & SHOWS_READY, M(QUEUED) | M(QUEUED_P99) | PARK_METRICS) |
           when(!is_exact && method->census_ns > 0, M(QUEUED) | PARK_METRICS) |
           when(has_probes && shows & SHOWS_STEALS && method_saw_steals(method), M(STEALS)) |
           when(method->probed_ns > 0 || is_exact,
                when(shows & SHOWS_PARKS, M(PARKS)) | when(shows & SHOWS_IO_POLLS, M(IO_POLLS)) |
                    when(shows & SHOWS_EXTERNAL_POLLS, M(EXTERNAL_POLLS)) |
                    when(shows & SHOWS_HANDOFFS, M(HANDOFFS)));
}

static metric_set estimated(const struct method *method, metric_set known)
{
    if (method->late_workers)
        return known & ~M(QUEUE_LEN);
    if (method->mode == EFFECTIVE_EXACT)
        return when(method->is_seeding, M(FIBERS) | M(QUEUED) | PARK_METRICS);

    bool has_all_gaps =
        method->abilities & SHOWS_CURRENT_FIBER && method->gaps_ns >= method->duration_ns;
    bool has_own_counts =
        method->mode == EFFECTIVE_SAMPLE && method->abilities & SHOWS_WORKER_COUNTS;
    return known & ~(M(QUEUE_LEN) | when(has_all_gaps, GAP_METRICS) |
                     when(method->counts_all_steals, M(STEALS)) |
                     when(has_own_counts, M(SLICES) | M(STEALS)));
}

void method_describe(const struct method *method, struct stretch *stretch)
{
    bool is_exact = method->mode == EFFECTIVE_EXACT;
    metric_set known = known_anywhere(method);
    metric_set own_counts = when(method->abilities & SHOWS_WORKER_COUNTS,
                                 M(SLICES) | when(method->abilities & SHOWS_STEALS, M(STEALS)));
    /* A census looks at too few fibers to speak for any one of them. */
    metric_set by_census = when(!is_exact, M(QUEUED) | PARK_METRICS);
    /* Nor do a few windows. */
    metric_set recalled =
        when(method->recalls_gaps, GAP_METRICS) |
        when(method->recalls_steals && method->abilities & SHOWS_STEALS, M(STEALS));

    known |= recalled;
    known &= ~when(method->misses_steals, M(STEALS)) & ~when(method->is_blind, ~M(FIBERS));
    known &= ~when(method->abilities & SHOWS_WORKERS_ONLY, M(FIBERS) | M(SCHEDULER));
    stretch->duration_ns = method->duration_ns;
    stretch->mode = method->mode;
    stretch->probed_ns = method->probed_ns;
    stretch->basis_ns = method->basis_ns;
    stretch->sample_hz =
        is_exact ? 0 : (NS_PER_S + method->sample_period_ns / 2) / method->sample_period_ns;
    stretch->known[ROW_GROUP] = known & in_scope(IN_GROUP);
    stretch->known[ROW_TOTALS] = stretch->known[ROW_GROUP] | own_counts;
    stretch->known[ROW_FIBER] = known & in_scope(IN_FIBER) & ~by_census & ~recalled;
    /* A parked fiber is on no worker. */
    stretch->known[ROW_WORKER] =
        (known | own_counts) & in_scope(IN_WORKER) & ~by_census & ~PARK_METRICS;
    stretch->estimated = estimated(method, known | own_counts);
}
