#include "model/estimate/evidence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define MEMORY_NS (3 * NS_PER_S)

/* However dear the probes seem, this much of a burst's CPU time was the target's own. */
#define UNPROBED_SHARE_MIN (1.0 / 16)

static double per(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

struct weights weights_of(const struct sources *sources, const struct activity *activity)
{
    struct weights weights = {.abilities = sources->abilities};

    if (sources->mode == EFFECTIVE_EXACT || sources->is_blind)
        return weights;

    bool is_readable = sources->abilities & SHOWS_CURRENT_FIBER;
    double duration_ns = (double)sources->duration_ns;
    double weight_ns = (double)sources->window_weight_ns;
    double burst_scale = per(weight_ns, (double)sources->probed_ns);
    double gap_scale = is_readable ? per(weight_ns, (double)sources->gaps_ns) : burst_scale;
    double cpu_ns = (double)activity->burst_cpu_ns;
    double unprobed_ns =
        fmax(cpu_ns - (double)activity->burst_cost_ns, cpu_ns * UNPROBED_SHARE_MIN);

    if (!is_readable || sources->gaps == SOURCE_IN_WINDOWS)
        weights.of[BY_GAP_WINDOWS] =
            (struct weight){gap_scale, gap_scale ? weight_ns : 0, duration_ns};
    /* With probes alone, samples cannot tell the CPU time in slices that bursts see from the rest.
     */
    if (is_readable)
        weights.of[BY_BURSTS] =
            (struct weight){burst_scale, burst_scale * unprobed_ns, (double)activity->sampled_ns};
    else if (burst_scale)
        weights.of[BY_BURSTS] = (struct weight){
            burst_scale, weight_ns * (cpu_ns > 0 ? unprobed_ns / cpu_ns : 1), duration_ns};
    else
        weights.of[BY_BURSTS].whole = duration_ns;
    if (sources->steals == SOURCE_IN_WINDOWS)
        weights.of[BY_STEAL_BURSTS] = weights.of[BY_BURSTS];
    weights.of[BY_FIBER_SCANS] = (struct weight){1, (double)sources->fiber_scan_ns, duration_ns};
    return weights;
}

static void count_own(struct own_count *own, int64_t count, int64_t step, int64_t duration_ns)
{
    own->count += (double)count;
    own->variance += step > 1 ? (double)(count + step) * (double)(step - 1) : 0;
    own->missing_ns += step ? 0 : duration_ns;
}

void basis_add(struct basis *basis, const struct sources *sources, const struct activity *activity,
               metric_set inferred)
{
    struct weights weights = weights_of(sources, activity);
    double scale = weights.of[BY_BURSTS].scale;

    basis->abilities = sources->abilities;
    basis->sample_period_ns = (double)sources->sample_period_ns;
    basis->sample_cost_ns = (double)sources->sample_cost_ns;
    basis->offcpu_period_ns = fmax(basis->offcpu_period_ns, (double)sources->offcpu_period_ns);
    for (enum expansion by = 0; by < EXPANSIONS; by++) {
        struct expansion_sums *sums = &basis->expansions[by];
        const struct weight *weight = &weights.of[by];

        ratio_add(&sums->windows, weight->scale, weight->x);
        ratio_add(&sums->own, weight->scale, weight->x);
        sums->whole += weight->whole;
    }
    ratio_add(&basis->probe_share, scale * (double)activity->burst_cost_ns,
              scale * (double)activity->burst_cpu_ns);
    if (scale)
        ratio_add(&basis->burst_cores, scale * (double)activity->burst_cpu_ns,
                  (double)sources->window_weight_ns);
    basis->fiber_scans += (double)sources->fiber_scans;
    basis->queued_ns += (double)activity->queued_ns;
    basis->queued_squares += (double)activity->queued_squares;
    if (inferred & METRIC_BIT(METRIC_CPU)) {
        basis->sampled_ns += (double)activity->sampled_ns;
        /* That of a process which is gone cannot be read. */
        basis->process_cpu_ns +=
            sources->cpu_ns || !activity->sampled_ns ? (double)sources->cpu_ns : INFINITY;
    }
    if (inferred & METRIC_BIT(METRIC_SLICES))
        count_own(&basis->own_slices, activity->own_slices, activity->slice_step,
                  sources->duration_ns);
    if (inferred & METRIC_BIT(METRIC_STEALS))
        count_own(&basis->own_steals, activity->own_steals,
                  (sources->abilities & SHOWS_WORKER_COUNTS) != 0, sources->duration_ns);
}

int64_t observation_raw(const struct observation *seen, enum metric metric)
{
    const struct metric_info *info = &metric_table[metric];
    const struct reading *reading = seen->reading;

    switch (info->store) {
    case STORE_PHASE_CLOCK:
        /* A worker whose fiber sleeps in a planned call has no work either. */
        return reading->ns[info->index] + (metric == METRIC_IDLE ? reading->ns[PHASE_SYSCALL] : 0);
    case STORE_COUNTER:
        return reading->counts[info->index];
    case STORE_WORKER_COUNTER:
        return seen->worker_counts ? seen->worker_counts[info->index] : 0;
    default:
        return metric == METRIC_SLICE_MAX ? reading->slice_max_ns
               : metric == METRIC_GAP_MAX ? reading->gap_max_ns
                                          : 0;
    }
}

enum expansion expansion_of(enum metric metric, unsigned abilities)
{
    const struct metric_info *info = &metric_table[metric];

    if (info->store == STORE_NONE || info->store == STORE_HISTOGRAM)
        return EXPANSIONS;
    if (metric_is_timed_by_gap_hook(metric))
        return BY_GAP_WINDOWS;
    if (metric == METRIC_QUEUED && abilities & YIELDS_OUTSIDE_QUEUES)
        return BY_FIBER_SCANS;
    switch (info->source) {
    case FROM_SAMPLES:
        return abilities & SHOWS_CURRENT_FIBER ? EXPANSIONS : BY_GAP_WINDOWS;
    case FROM_BURSTS:
        return BY_BURSTS;
    case FROM_STEAL_PROBES:
        return BY_STEAL_BURSTS;
    case FROM_FIBER_SCANS:
        return BY_FIBER_SCANS;
    default:
        return EXPANSIONS;
    }
}

static void pool(struct row_evidence *evidence, int index, double y, double x)
{
    if (y <= 0 && x <= 0)
        return;
    if (!evidence->pools)
        evidence->pools = xcalloc(POOLS, sizeof *evidence->pools);
    ratio_add(&evidence->pools[index].sums, y, x);
    evidence->pools[index].own_y += y;
}

static void add_to_pools(struct row_evidence *evidence, const struct observation *seen,
                         const struct weights *weights, metric_set inferred)
{
    const int64_t *counts = seen->reading->counts;
    double scale = weights->of[BY_BURSTS].scale;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        enum expansion by = expansion_of(metric, weights->abilities);
        double raw = (double)observation_raw(seen, metric);

        if (!(inferred & METRIC_BIT(metric)))
            continue;
        if (metric_table[metric].source == FROM_SLICE_SHARES)
            pool(evidence, metric, scale * raw, scale * (double)counts[metric_table[metric].per]);
        else if (by < EXPANSIONS && raw > 0)
            pool(evidence, metric, weights->of[by].scale * raw, weights->of[by].x);
    }
    if (!(inferred & METRIC_BIT(METRIC_SLICES)))
        return;
    pool(evidence, POOL_MISSED, scale * (double)counts[COUNT_MET_NEVER],
         scale * (double)counts[COUNT_MET_ONCE]);
    pool(evidence, POOL_PROBE_TIME, scale * (double)counts[COUNT_PROBE_NS],
         scale * (double)counts[COUNT_MET_ONCE]);
    pool(evidence, POOL_ENDS, scale * (double)seen->fibers_replaced,
         scale * (double)counts[COUNT_SLICES]);
}

bool observation_has_any(const struct observation *seen, metric_set metrics)
{
    bool has_any = seen->worker_counts && metrics & METRIC_BIT(METRIC_SCHEDULER) &&
                   seen->worker_counts[WORKER_SAMPLED_SCHEDULER_NS];

    for (; metrics && !has_any; metrics &= metrics - 1) {
        enum metric metric = __builtin_ctzll(metrics);
        enum counter sampled = metric_table[metric].sampled;

        has_any = observation_raw(seen, metric) > 0 || (sampled && seen->reading->counts[sampled]);
    }
    return has_any;
}

void evidence_add(struct row_evidence *evidence, const struct observation *seen,
                  const struct weights *weights, metric_set inferred, bool has_pools)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        enum counter first = metric_table[metric].sampled;

        if (!(inferred & METRIC_BIT(metric)))
            continue;
        for (enum counter counter = first; first && counter < first + 2; counter++)
            evidence->counts[counter] += (double)seen->reading->counts[counter];
    }
    if (seen->worker_counts && inferred & METRIC_BIT(METRIC_SCHEDULER))
        evidence->scheduler_ns += (double)seen->worker_counts[WORKER_SAMPLED_SCHEDULER_NS];
    if (seen->worker_counts && inferred & metrics_from(FROM_SLICE_SHARES))
        evidence->own_slices += seen->worker_counts[WORKER_OWN_SLICES];
    if (has_pools)
        add_to_pools(evidence, seen, weights, inferred);
}

void evidence_add_lengths(struct row_evidence *evidence, enum histogram_kind kind,
                          const struct length_sample *sample)
{
    if (!evidence->lengths)
        evidence->lengths = xcalloc(HISTOGRAM_KINDS, sizeof *evidence->lengths);

    struct length_sample *sum = &evidence->lengths[kind];
    distribution_add(&sum->lengths, &sample->lengths, 1);
    sum->observations += sample->observations;
    sum->is_scaled = sample->is_scaled;
}

void evidence_release(struct row_evidence *evidence)
{
    free(evidence->pools);
    free(evidence->lengths);
}

/* What has all but faded is dropped, before its squares underflow. */
static void fade(struct ratio_sums *sums, double kept)
{
    ratio_decay(sums, kept);
    if (sums->x + sums->y < 1e-4)
        *sums = (struct ratio_sums){0};
}

void basis_next_interval(struct basis *basis, int64_t interval_ns)
{
    double kept = exp(-(double)interval_ns / MEMORY_NS);

    for (enum expansion by = 0; by < EXPANSIONS; by++) {
        fade(&basis->expansions[by].windows, kept);
        basis->expansions[by] = (struct expansion_sums){.windows = basis->expansions[by].windows};
    }
    fade(&basis->probe_share, kept);
    fade(&basis->burst_cores, kept);
    basis->offcpu_period_ns = basis->fiber_scans = 0;
    basis->sampled_ns = basis->process_cpu_ns = basis->queued_ns = basis->queued_squares = 0;
    basis->own_slices = basis->own_steals = (struct own_count){0};
}

void evidence_next_interval(struct row_evidence *evidence, int64_t interval_ns)
{
    double kept = evidence->pools || evidence->lengths ? exp(-(double)interval_ns / MEMORY_NS) : 0;

    *evidence = (struct row_evidence){.pools = evidence->pools, .lengths = evidence->lengths};
    for (int index = 0; evidence->pools && index < POOLS; index++) {
        fade(&evidence->pools[index].sums, kept);
        evidence->pools[index].own_y = 0;
    }
    for (enum histogram_kind kind = 0; evidence->lengths && kind < HISTOGRAM_KINDS; kind++) {
        struct length_sample *sample = &evidence->lengths[kind];
        double share = sample->is_scaled || sample->observations < 1 ? 0 : kept;

        distribution_add(&sample->lengths, &sample->lengths, share - 1);
        sample->observations *= share;
    }
}
