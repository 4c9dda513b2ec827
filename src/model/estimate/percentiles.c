#include "model/estimate/percentiles.h"

#include <math.h>
#include <sys/param.h>

/* A percentile among sampled durations needs this many observations beyond it. */
#define TAIL_OBSERVATIONS_MIN 2

/* The share of a row's time that may lie in slices or waits which nothing timed, and which may be
 * long. */
#define UNTIMED_SHARE_MAX 0.3

/* Waits that marks have timed. The rest were too brief, or in a queue with no indices. */
static void add_untimed_waits(struct lengths *lengths, const struct basis *basis,
                              const struct figures *row, double untimed)
{
    struct estimate queued = row->of[METRIC_QUEUED];
    double untimed_ns = queued.more - distribution_sum_ns(&lengths->sampled);

    lengths->observations = queued.more * queued.more / fmax(queued.variance, 1);
    lengths->sampled_doubt_ns = basis->sample_period_ns / 2;
    lengths->lacks_long_ones = untimed_ns > UNTIMED_SHARE_MAX * queued.more;
    if (lengths->slices > 0)
        lengths->untimed = (struct untimed){untimed, fmax(untimed_ns, 0) / fmax(untimed, 1)};
}

void lengths_estimate(struct lengths *lengths, const struct basis *basis, const struct figures *row,
                      enum histogram_kind kind, const struct distribution *counted)
{
    const struct length_sample *sample =
        row->evidence->lengths ? &row->evidence->lengths[kind] : NULL;
    bool is_slices = kind == HISTOGRAM_SLICE;
    bool is_inferred = row->inferred & METRIC_BIT(is_slices ? METRIC_SLICE_P99 : METRIC_QUEUED_P99);

    *lengths = (struct lengths){.slowdown = 1,
                                .longest_ns = is_slices ? row->of[METRIC_SLICE_MAX].sure : 0};
    if (counted)
        lengths->counted = *counted;
    if (!is_inferred)
        return;

    double rest =
        (double)estimate_value(row->of[METRIC_SLICES]) - distribution_count(&lengths->counted);
    double seen = sample ? distribution_count(&sample->lengths) : 0;
    lengths->count = estimate_bounds(row->of[METRIC_SLICES]);
    lengths->slices = (double)estimate_value(row->of[METRIC_SLICES]);
    if (sample && seen > 0) {
        distribution_add(&lengths->sampled, &sample->lengths,
                         sample->is_scaled ? 1 : fmax(rest, 0) / seen);
        lengths->observations = sample->observations;
    }
    if (is_slices) {
        double timed_ns = distribution_sum_ns(&lengths->counted) +
                          distribution_sum_ns(&lengths->sampled) + (double)lengths->longest_ns;

        lengths->lacks_long_ones =
            timed_ns < (1 - UNTIMED_SHARE_MAX) * (double)estimate_bounds(row->of[METRIC_RUN]).low;
        lengths->counted_doubt_ns =
            basis->sample_period_ns +
            (row->evidence->counts[COUNT_BLOCKED_NS] > 0 ? 2 * basis->offcpu_period_ns : 0);
        lengths->sampled_doubt_ns = estimate_length_doubt_ns(basis, row->evidence);
    } else if (!(basis->abilities & SHOWS_TIMED_WAITS)) {
        add_untimed_waits(lengths, basis, row, rest - seen);
    } else {
        /* A few exact moments must not speak for all the rest. */
        lengths->lacks_long_ones = rest > distribution_count(&lengths->counted) &&
                                   lengths->observations < 100 * TAIL_OBSERVATIONS_MIN;
        if (sample && !sample->is_scaled)
            lengths->slowdown = estimate_slowdown(basis);
    }
}

/* The least duration that no more than `tail` of them exceed, or UNKNOWN if there are fewer. */
static int64_t from_the_top(const struct lengths *lengths, double tail, double sampled_weight,
                            bool *is_counted)
{
    int open = lengths->longest_ns ? (int)histogram_bucket(lengths->longest_ns) : -1;
    double above = 0;

    for (int i = HISTOGRAM_BUCKETS - 1; i >= 0; i--) {
        double counted = lengths->counted.weights[i];
        double sampled = lengths->sampled.weights[i] * sampled_weight;

        /* A slice that is longer than all that have ended is still open. */
        if (i == open && above + counted + sampled == 0)
            counted = 1;
        above += counted + sampled;
        *is_counted = counted > sampled;
        if (above > tail)
            return (int64_t)histogram_middle_ns(i);
    }
    return UNKNOWN;
}

int64_t lengths_percentile(const struct lengths *lengths, double quantile, struct bounds *bounds)
{
    double share = 1 - quantile, sampled = distribution_count(&lengths->sampled);
    double known = distribution_count(&lengths->counted) + sampled;
    double count = fmax(known, lengths->slices), observed = lengths->observations * share;
    bool is_counted, is_low_counted, is_high_counted;
    int64_t ns = from_the_top(lengths, count * share, 1, &is_counted);

    *bounds = (struct bounds){ns, ns};
    if (ns == UNKNOWN || lengths->lacks_long_ones ||
        (!is_counted && observed < TAIL_OBSERVATIONS_MIN))
        return UNKNOWN;

    /* The sample's tail may be heavier or lighter than the true one, and the count may be off. */
    struct bounds tail =
        estimate_bounds((struct estimate){0, 1000 * observed, 1e6 * observed, 0, 1000});
    double heavy = (double)tail.high / fmax(1000 * observed, 1);
    double light = (double)tail.low / fmax(1000 * observed, 1);
    double most = lengths->slices > 0 ? (double)lengths->count.high / lengths->slices : 1;
    double least = lengths->slices > 0 ? (double)lengths->count.low / lengths->slices : 1;
    /* A sample that is scaled to the count errs together with it. */
    if (!is_counted)
        most = least = 1;
    double low_ns = (double)from_the_top(lengths, count * share * most, light, &is_low_counted);
    double high_ns = (double)from_the_top(lengths, count * share * least, heavy, &is_high_counted);

    low_ns = low_ns / (1 + HISTOGRAM_ERROR) / lengths->slowdown -
             (is_low_counted ? lengths->counted_doubt_ns : lengths->sampled_doubt_ns);
    high_ns = high_ns * (1 + HISTOGRAM_ERROR) +
              (is_high_counted ? lengths->counted_doubt_ns : lengths->sampled_doubt_ns);
    *bounds = (struct bounds){(int64_t)fmax(low_ns, 0), MAX((int64_t)high_ns, ns)};
    return ns;
}

struct distribution lengths_merged(const struct lengths *lengths)
{
    struct distribution merged = lengths->counted;
    /* Marks can come to more waits than there were slices. */
    double excess =
        fmax(-lengths->untimed.count, 0) / fmax(distribution_count(&lengths->sampled), 1);

    distribution_add(&merged, &lengths->sampled, fmax(1 - excess, 0));
    merged.weights[histogram_bucket((uint64_t)lengths->untimed.mean_ns)] +=
        fmax(lengths->untimed.count, 0);
    return merged;
}
