#include "model/aggregate/figures.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "model/aggregate/aggregator_private.h"

#define M(identifier) METRIC_BIT(METRIC_##identifier)

static const struct coverage *coverage_of(const struct period_figures *all)
{
    return &all->aggregator->coverage[all->period];
}

static const struct basis *basis_of(const struct period_figures *all)
{
    return &all->aggregator->bases[all->period];
}

static const struct entry *entry_at(const struct period_figures *all, enum row_kind kind,
                                    size_t index)
{
    return kind == ROW_TOTALS ? &all->aggregator->totals
                              : all->aggregator->lists[kind].items[index];
}

static void begin_row(const struct period_figures *all, enum row_kind kind,
                      const struct entry *entry, struct figures *row)
{
    static const struct row_evidence none;

    *row = (struct figures){entry->evidence ? &entry->evidence[all->period] : &none,
                            entry->sums[all->period].values,
                            .inferred = coverage_of(all)->sum.inferred[kind]};
    estimate_row(basis_of(all), row);
}

/* Of two figures that the truth is at least, the greater. The first stays if they differ only by
 * chance. */
static struct estimate at_least(struct estimate count, struct estimate other)
{
    int64_t least = estimate_value(count);

    if (estimate_bounds(other).low <= least && estimate_value(other) <= 2 * least)
        return count;
    other.more += (double)(other.sure - count.sure);
    other.sure = count.sure;
    return other;
}

/* The fibers that were in a group at some time in the period, less those that have left it. */
static struct estimate count_fibers(const struct period_figures *all, const struct entry *entry,
                                    const struct figures *row)
{
    const struct group_entry *group = (const struct group_entry *)entry;
    int64_t duration_ns = coverage_of(all)->sum.duration_ns, moved = group->moved[all->period];
    struct estimate count = {.sure = all->period == PERIOD_RUN ? group->seen - moved
                                                               : group->ended + group->live};

    if (coverage_is_exact(coverage_of(all)) || moved)
        return count;
    /* With the probes off, a fiber that is on no worker is not known to be live. */
    if (all->period == PERIOD_INTERVAL)
        count.sure = MAX(count.sure, group->met);
    count.sure = MAX(count.sure, entry->sums[all->period].is_active);

    /* Mean number alive = (run + queued + parked time) / duration. */
    struct estimate life = estimate_add(
        row->of[METRIC_RUN], estimate_add(row->of[METRIC_QUEUED], row->of[METRIC_PARKED]));
    life.more += (double)life.sure + (double)duration_ns / 2;
    life.sure = 0;
    life.unit /= (double)duration_ns;
    return at_least(at_least(count, row->ends), estimate_scale(life, 1 / (double)duration_ns));
}

void figures_of_period(struct period_figures *all, const struct aggregator *aggregator,
                       enum period period)
{
    const struct coverage *coverage = &aggregator->coverage[period];
    const entries *groups = &aggregator->lists[ROW_GROUP];
    int64_t workers = 0;

    *all = (struct period_figures){aggregator, period,
                                   .estimated = coverage_quality(coverage, MODE_AUTO).estimated,
                                   .groups = xcalloc(groups->count + 1, sizeof *all->groups)};
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++)
        all->known[kind] = coverage_known(coverage, kind);
    if (!coverage->sum.known[ROW_GROUP])
        all->known[ROW_GROUP] = all->known[ROW_TOTALS] = M(FIBERS);
    vec_each (worker, &aggregator->lists[ROW_WORKER])
        workers += (*worker)->sums[period].is_active;

    begin_row(all, ROW_TOTALS, &aggregator->totals, &all->totals);
    for (size_t i = 0; i < groups->count; i++) {
        begin_row(all, ROW_GROUP, groups->items[i], &all->groups[i]);
        if (groups->items[i] == aggregator->unattributed)
            all->groups[i].of[METRIC_CPU] = estimate_unattributed(basis_of(all));
    }
    estimate_fit(all->groups, groups->count,
                 MAX(workers + coverage->sum.unlisted_workers, 1) * coverage->sum.duration_ns);
    estimate_reconcile(basis_of(all), all->groups, groups->count, &all->totals);
    estimate_complete(&all->totals);
    all->totals.of[METRIC_FIBERS] = (struct estimate){0};
    for (size_t i = 0; i < groups->count; i++) {
        struct figures *group = &all->groups[i];

        estimate_complete(group);
        if (groups->items[i] == aggregator->unattributed)
            continue;
        group->of[METRIC_FIBERS] = count_fibers(all, groups->items[i], group);
        all->totals.of[METRIC_FIBERS] =
            estimate_add(all->totals.of[METRIC_FIBERS], group->of[METRIC_FIBERS]);
    }
}

bool figures_are_active(const struct period_figures *all, enum row_kind kind, size_t index)
{
    return entry_at(all, kind, index)->sums[all->period].is_active ||
           (kind == ROW_GROUP && (estimate_value(all->groups[index].of[METRIC_FIBERS]) > 0 ||
                                  estimate_value(all->groups[index].of[METRIC_CPU]) > 0));
}

static const struct figures *estimate_entry(const struct period_figures *all, enum row_kind kind,
                                            size_t index, struct figures *room)
{
    if (kind == ROW_TOTALS || kind == ROW_GROUP)
        return kind == ROW_TOTALS ? &all->totals : &all->groups[index];
    begin_row(all, kind, entry_at(all, kind, index), room);
    estimate_fit(room, 1, coverage_of(all)->sum.duration_ns);
    estimate_complete(room);
    /* The fibers at the top of a list of many are there partly by luck. With n of them,
     * Bonferroni's z squared grows as log(20 n). */
    double luck =
        kind == ROW_FIBER ? log(20.0 * (double)all->aggregator->lists[kind].count) / log(20) : 1;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        room->of[metric].variance *= luck;
    return room;
}

static metric_set known_of(const struct period_figures *all, enum row_kind kind,
                           const struct entry *entry)
{
    metric_set known = all->known[kind], inferred = coverage_of(all)->sum.inferred[kind];

    if (entry == all->aggregator->unattributed)
        return known & (M(RUN) | M(CPU));
    if (kind == ROW_GROUP && ((const struct group_entry *)entry)->is_revisited)
        return known & ~M(FIBERS);
    /* What windows saw of a fiber is kept only once samples have met it often. */
    if (kind == ROW_FIBER && !entry->has_pools && inferred & M(OFFCPU))
        return known & ~(M(RUN) | metrics_from(FROM_GAP_HOOK));
    return known;
}

static void fill_percentiles(const struct period_figures *all, const struct entry *entry,
                             const struct figures *figures, metric_set known,
                             struct row_figures *row)
{
    for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++)
        lengths_estimate(&row->lengths[kind], basis_of(all), figures, kind,
                         entry->lengths ? &(*entry->lengths)[all->period][kind] : NULL);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];
        int64_t *value = &row->values[metric];
        struct bounds bounds;

        if (info->kind != KIND_PERCENTILE || !(known & METRIC_BIT(metric)))
            continue;
        *value = lengths_percentile(&row->lengths[info->index], info->quantile, &bounds);
        if (*value != UNKNOWN && all->estimated & METRIC_BIT(metric))
            row->bounds[metric] = bounds;
        if (info->index != HISTOGRAM_SLICE || *value <= row->values[METRIC_SLICE_MAX])
            continue;

        /* A bucket's middle can exceed the longest slice in it, histograms can hold a slice of the
         * next period, and the tail of sampled lengths is where samples erred upwards. */
        struct bounds longest = row->bounds[METRIC_SLICE_MAX];
        int64_t longest_ns = bounds_shown(longest, row->values[METRIC_SLICE_MAX]);
        if (longest_ns == UNKNOWN)
            longest_ns = longest.high;
        *value = longest_ns > 0 ? MIN(*value, longest_ns) : UNKNOWN;
        row->bounds[metric].low = MIN(row->bounds[metric].low, *value);
        if (row->values[METRIC_SLICE_MAX] != UNKNOWN)
            row->values[METRIC_SLICE_MAX] = MAX(row->values[METRIC_SLICE_MAX], *value);
    }
}

void figures_of_row(const struct period_figures *all, enum row_kind kind, size_t index,
                    struct row_figures *row)
{
    const struct coverage *coverage = coverage_of(all);
    const struct entry *entry = entry_at(all, kind, index);
    struct figures room;
    const struct figures *figures = estimate_entry(all, kind, index, &room);
    metric_set known = known_of(all, kind, entry);

    memset(row->bounds, 0, sizeof row->bounds);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct estimate estimate = figures->of[metric];
        bool is_sum = metric_table[metric].kind <= KIND_COUNT && metric != METRIC_FIBERS;
        int64_t *value = &row->values[metric];
        struct bounds *bounds = &row->bounds[metric];

        if (kind == ROW_GROUP && metric == METRIC_FIBERS)
            estimate.sure += ((const struct group_entry *)entry)->moved[all->period];
        *value = estimate_value(estimate);
        if (!(known & METRIC_BIT(metric)) || *value >= ENTRY_SATURATED ||
            (metric == METRIC_QUEUE_LEN && figures->counted[metric] == UNKNOWN))
            *value = UNKNOWN;
        if (*value == UNKNOWN || !(all->estimated & METRIC_BIT(metric)))
            continue;
        *bounds = estimate_bounds(estimate);
        if (!is_sum)
            continue;
        /* It may have gone on at the same rate while it was not measured. */
        bounds->high += (int64_t)((double)bounds->high * coverage_missing(coverage, kind, metric));
        if (metric_table[metric].scope & IN_GROUP && all->known[ROW_TOTALS] & METRIC_BIT(metric) &&
            (metric == METRIC_SLICES || metric == METRIC_DELAY_CAUSED) && estimate.more > 0)
            *value = MIN(*value, estimate_value(all->totals.of[metric]));
        bounds->low = MIN(bounds->low, *value);
    }
    if (kind != ROW_FIBER)
        fill_percentiles(all, entry, figures, known, row);
}

void figures_rank(const struct period_figures *all, enum row_kind kind, size_t index,
                  enum metric key, int64_t rank[2])
{
    struct figures room;
    const struct figures *figures = estimate_entry(all, kind, index, &room);

    rank[0] = all->known[kind] & METRIC_BIT(key) ? estimate_value(figures->of[key]) : UNKNOWN;
    rank[1] = estimate_value(figures->of[METRIC_RUN]);
    if (metric_table[key].kind == KIND_PERCENTILE) {
        struct row_figures row;

        figures_of_row(all, kind, index, &row);
        rank[0] = row.values[key];
    }
}
