#include "model/report/coverage.h"

#include <sys/param.h>

/* A sum that misses more of its period than this would mislead even as an estimate. */
#define UNMEASURED_SHARE_MAX 0.1

/* The moment that auto spends in exact mode before it finds a target busy is not "mixed". */
#define NEGLIGIBLE_EXACT_SHARE 0.05

void coverage_add(struct coverage *coverage, const struct poll_period *poll_period)
{
    struct poll_period *sum = &coverage->sum;
    int64_t late_ns = MIN(poll_period->late_ns, sum->duration_ns); /* within this period */

    if (sum->duration_ns == 0)
        sum->gc = gc_unknown();
    gc_add(&sum->gc, &poll_period->gc);
    if (gc_is_known(&poll_period->gc))
        coverage->gc_known_ns +=
            poll_period->duration_ns + MIN(poll_period->gc_late_ns, sum->duration_ns);
    coverage->has_earlier_gc |= poll_period->gc_late_ns > sum->duration_ns;

    sum->duration_ns += poll_period->duration_ns;
    sum->mode = poll_period->mode;
    sum->slowed_ns += poll_period->slowed_ns;
    sum->probed_ns += poll_period->probed_ns;
    if (poll_period->sample_hz)
        sum->sample_hz = poll_period->sample_hz;
    sum->samples += poll_period->samples;
    sum->probe_hits += poll_period->probe_hits;
    sum->lost += poll_period->lost;
    sum->clamps += poll_period->clamps;
    sum->clamped_ns += poll_period->clamped_ns;
    sum->unlisted_fibers += poll_period->unlisted_fibers;
    sum->unlisted_workers += poll_period->unlisted_workers;
    sum->ungrouped_fibers += poll_period->ungrouped_fibers;
    sum->cost_ns += poll_period->cost_ns;
    sum->basis_ns += poll_period->basis_ns;
    sum->estimated |= poll_period->estimated;
    sum->cpu_ns += poll_period->cpu_ns;
    sum->own_cpu_ns += poll_period->own_cpu_ns;

    coverage->mode_ns[poll_period->mode] += poll_period->duration_ns;
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        sum->known[kind] |= poll_period->known[kind];
        sum->inferred[kind] |= poll_period->inferred[kind];
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            if (poll_period->known[kind] & METRIC_BIT(metric))
                coverage->known_ns[kind][metric] += poll_period->duration_ns;
            if (poll_period->lapsed[kind] & METRIC_BIT(metric))
                coverage->known_ns[kind][metric] -= poll_period->lapse_ns;
            if (poll_period->known[kind] & poll_period->late & METRIC_BIT(metric))
                coverage->known_ns[kind][metric] += late_ns;
        }
    }
}

bool coverage_is_exact(const struct coverage *coverage)
{
    return coverage->mode_ns[EFFECTIVE_EXACT] == coverage->sum.duration_ns;
}

static metric_set known_for(const struct coverage *coverage, enum row_kind kind, double share)
{
    metric_set known = coverage->sum.known[kind];

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if ((double)coverage->known_ns[kind][metric] < (double)coverage->sum.duration_ns * share)
            known &= ~METRIC_BIT(metric);
    }
    return known;
}

metric_set coverage_known(const struct coverage *coverage, enum row_kind kind)
{
    return known_for(coverage, kind, 1 - UNMEASURED_SHARE_MAX);
}

static enum effective_mode effective_mode(const struct coverage *coverage)
{
    int64_t duration_ns = coverage->sum.duration_ns;

    if (duration_ns == 0)
        return coverage->sum.mode;
    if (coverage_is_exact(coverage))
        return EFFECTIVE_EXACT;
    if ((double)coverage->mode_ns[EFFECTIVE_EXACT] > (double)duration_ns * NEGLIGIBLE_EXACT_SHARE)
        return EFFECTIVE_MIXED;
    return coverage->mode_ns[EFFECTIVE_BURST] ? EFFECTIVE_BURST : EFFECTIVE_SAMPLE;
}

static metric_set estimated_metrics(const struct coverage *coverage)
{
    metric_set estimated = coverage->sum.estimated, shown = 0;

    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        metric_set known = coverage_known(coverage, kind);
        shown |= known;
        estimated |= known & ~known_for(coverage, kind, 1);
    }
    for (enum metric metric = 0; metric < METRIC_COUNT && coverage->sum.lost; metric++) {
        enum metric_kind kind = metric_table[metric].kind;
        if (kind == KIND_MAXIMUM || kind == KIND_PERCENTILE)
            estimated |= METRIC_BIT(metric);
    }
    return estimated & shown;
}

static double ratio(int64_t part, int64_t whole, double if_empty)
{
    return whole > 0 ? (double)part / (double)whole : if_empty;
}

double coverage_missing(const struct coverage *coverage, enum row_kind kind, enum metric metric)
{
    int64_t known_ns = coverage->known_ns[kind][metric];

    return ratio(MAX(coverage->sum.duration_ns - known_ns, 0), known_ns, 0);
}

struct quality coverage_quality(const struct coverage *coverage, enum mode mode)
{
    const struct poll_period *sum = &coverage->sum;

    return (struct quality){
        .mode = mode,
        .effective_mode = effective_mode(coverage),
        .probed_fraction = ratio(sum->probed_ns, sum->duration_ns, sum->mode == EFFECTIVE_EXACT),
        .sample_hz = sum->sample_hz ? sum->sample_hz : UNKNOWN,
        .samples = sum->samples,
        .probe_hits = sum->probe_hits,
        .overhead_pct = 100 * ratio(MIN(sum->cost_ns, sum->cpu_ns), sum->cpu_ns,
                                    sum->cost_ns || !sum->duration_ns ? -1 : 0),
        .budget_used_pct = 100 * ratio(MIN(sum->cost_ns, sum->basis_ns), sum->basis_ns, -1),
        .overhead_ns = sum->cost_ns,
        .target_cpu_ns = sum->cpu_ns,
        .own_cpu_ns = sum->own_cpu_ns,
        .lost = sum->lost,
        .clamps = sum->clamps,
        .clamped_ns = sum->clamped_ns,
        .unlisted_fibers = sum->unlisted_fibers > 0 ? sum->unlisted_fibers : 0,
        .unlisted_workers = sum->unlisted_workers,
        .ungrouped_fibers = sum->ungrouped_fibers,
        .estimated = estimated_metrics(coverage),
    };
}

struct gc_figures coverage_gc(const struct coverage *coverage)
{
    struct gc_figures gc = coverage->sum.gc;

    if (ratio(coverage->gc_known_ns, coverage->sum.duration_ns, 0) < 1 - UNMEASURED_SHARE_MAX)
        return gc_unknown();
    gc.is_estimated = coverage->gc_known_ns < coverage->sum.duration_ns ||
                      coverage->has_earlier_gc || coverage->sum.lost;
    return gc;
}
