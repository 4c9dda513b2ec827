#include "model/estimate/estimate.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

/* Standard deviations of the probes' time in a slice, as shares of it: the error in the price of a
 * hit, and the difference between one group's hits and another's. */
#define PRICE_DOUBT 0.25
#define PRICE_SPREAD 0.05

/* Likewise, by how much the patching and the probes in a window change the target's gaps. */
#define WINDOW_DOUBT 0.02

/* What a window's next observation of a time is taken to be. */
#define TIME_UNIT_NS (100 * NS_PER_US)

#define BURSTS_MIN 4
#define TYPICAL_SLICES_MIN 10
#define BRIEF_SLEEP_NS (200 * NS_PER_US)
#define LONG_SLEEP_NS NS_PER_MS

/* A figure's upper bound is this many units above it when nothing was observed. */
#define UNITS_IN_BOUND 3.7

#define FITTED_TIMES                                                                      \
    (METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_BLOCKED) | METRIC_BIT(METRIC_PREEMPTED) | \
     METRIC_BIT(METRIC_THROTTLED) | METRIC_BIT(METRIC_SCHEDULER) | METRIC_BIT(METRIC_IDLE))

static struct pool_sums pool_of(const struct row_evidence *evidence, int index)
{
    return evidence->pools ? evidence->pools[index] : (struct pool_sums){0};
}

double estimate_slowdown(const struct basis *basis)
{
    return 1 / fmax(1 - ratio_of(&basis->probe_share), 1.0 / 16);
}

double estimate_length_doubt_ns(const struct basis *basis, const struct row_evidence *evidence)
{
    double slices = pool_of(evidence, POOL_MISSED).sums.y + pool_of(evidence, POOL_MISSED).sums.x;
    double probe_ns = pool_of(evidence, POOL_PROBE_TIME).sums.y;

    return slices > 0 ? 2 * PRICE_DOUBT * probe_ns / slices * basis->sample_period_ns : 0;
}

/* The sum of a sample's terms. */
static struct estimate sampled(const struct row_evidence *evidence, enum counter sum,
                               double unit_ns)
{
    double squares = fmax(evidence->counts[sum + 1], 0) * SQUARE_UNIT_NS * SQUARE_UNIT_NS;

    return (struct estimate){.more = evidence->counts[sum], .variance = squares, .unit = unit_ns};
}

/* What windows saw, times X / x. An interval goes by its own windows if it has any. */
static struct estimate expanded(const struct basis *basis, const struct row_evidence *evidence,
                                enum metric metric, enum expansion by)
{
    const struct expansion_sums *sums = &basis->expansions[by];
    struct pool_sums pool = pool_of(evidence, metric);
    bool is_time = metric_table[metric].kind == KIND_TIME;

    /* With no window, a time could fill the period, and a count be one each microsecond. */
    if (sums->windows.x <= 0)
        return (struct estimate){.unit = fmax(sums->whole / (is_time ? UNITS_IN_BOUND : 1000), 1)};
    pool.sums.x = sums->windows.x;
    pool.sums.xx = sums->windows.xx;

    double ratio = sums->own.x > 0 ? pool.own_y / sums->own.x : ratio_of(&pool.sums);
    double windows = ratio_windows(&sums->windows), own = fmax(ratio_windows(&sums->own), 1);
    double scale = fmax(sums->whole * ratio_of(&sums->windows) / own, 1);
    double scans = by == BY_FIBER_SCANS ? basis->fiber_scans : 0;
    double variance =
        ratio_variance_of_means(&pool.sums, fmax(scans / own, 1)) * fmax(windows / own, 1);

    /* A scan finds whole fibers, so a mean with a fraction shows a spread between the scans. */
    if (scans > 0)
        variance = fmax(variance, (ratio - floor(ratio)) * (ceil(ratio) - ratio) / scans);

    struct estimate estimate = {.more = ratio * sums->whole,
                                .variance = variance * pow(sums->whole, 2),
                                .unit = scale * (is_time ? TIME_UNIT_NS : 1)};

    /* These waits add to those that samples find, whose bounds must allow for what no scan met. */
    if (scans > 0 && metric == METRIC_QUEUED)
        estimate.unit = sums->whole / scans;
    if (by == BY_GAP_WINDOWS)
        estimate.doubt = estimate.more * WINDOW_DOUBT;
    /* Probes slow the work that fills a CPU, but not the work that timers or clients bring on. */
    if (by == BY_BURSTS || by == BY_STEAL_BURSTS)
        estimate.variance += pow(estimate.more * log(estimate_slowdown(basis)) / 2, 2) +
                             estimate.more * ratio * basis->sample_period_ns;
    return estimate;
}

/*
 * Samples and the scheduler hook count the slices that they meet, which is all the long ones.
 * Bursts see the short ones whole, and so tell how many are missed for each that is met exactly
 * once.
 */
static struct estimate slices_by_samples(const struct row_evidence *evidence, double unseen_max)
{
    double met = evidence->counts[COUNT_SAMPLED_SLICES];
    double once = fmax(met - evidence->counts[COUNT_SPANNING_SLICES], 0);
    struct ratio_sums missed = pool_of(evidence, POOL_MISSED).sums;
    struct ratio_sums probe_time = pool_of(evidence, POOL_PROBE_TIME).sums;
    double ratio = ratio_of(&missed), doubt = once * (1 + ratio) * ratio_of(&probe_time);
    /* One slice may belong to the period before. If bursts saw none of the brief ones, then the
     * more of them samples met, the more each may stand for, up to what bursts could have missed.
     */
    struct estimate slices = {(int64_t)met - 1, 1, 0.25,
                              .unit =
                                  fmax(missed.x > 0 ? ratio : fmin(once * once, unseen_max), 0.1)};

    return estimate_add(slices, (struct estimate){0, once * ratio,
                                                  once * ratio * (1 + ratio) +
                                                      once * once * ratio_variance(&missed) +
                                                      pow(PRICE_SPREAD * doubt, 2),
                                                  .doubt = PRICE_DOUBT * doubt});
}

static struct estimate slices_of(const struct basis *basis, const struct row_evidence *evidence)
{
    bool has_several = ratio_windows(&basis->expansions[BY_BURSTS].own) >= BURSTS_MIN;
    struct estimate by_bursts = expanded(basis, evidence, METRIC_SLICES, BY_BURSTS);
    struct estimate by_samples =
        slices_by_samples(evidence, has_several ? by_bursts.unit : INFINITY);

    if (!(basis->abilities & SHOWS_CURRENT_FIBER) || by_samples.sure < 0)
        return by_bursts;
    by_bursts.sure = by_samples.sure;
    by_bursts.more -= (double)by_samples.sure;

    /* Bursts can all fall into the same part of a round. So they may only narrow what samples
     * allow, and only if there were several. */
    struct bounds allowed = estimate_bounds(by_samples);
    int64_t slices = estimate_value(by_bursts);
    bool is_credible =
        has_several && by_bursts.more > 0 && allowed.low <= slices && slices <= allowed.high;
    return is_credible ? estimate_better(by_samples, by_bursts) : by_samples;
}

/* Windows are good for many short sleeps, and off-CPU scans for a few long ones. */
static struct estimate sleep_of(const struct basis *basis, const struct row_evidence *evidence,
                                enum metric metric)
{
    struct estimate by_windows = expanded(basis, evidence, metric, BY_GAP_WINDOWS);
    struct estimate by_scans =
        sampled(evidence, metric_table[metric].sampled, basis->offcpu_period_ns / UNITS_IN_BOUND);
    bool has_long_ones = estimate_bounds(by_scans).low > estimate_bounds(by_windows).high;
    bool are_brief =
        metric == METRIC_BLOCKED &&
        pool_of(evidence, metric).sums.y < pool_of(evidence, METRIC_GAPS).sums.y * BRIEF_SLEEP_NS;

    /* A scan wakes with the timers that end brief sleeps, and so finds too few of those. */
    if (by_scans.more <= 0 || (are_brief && !has_long_ones))
        return by_windows;
    return has_long_ones ? by_scans : estimate_better(by_windows, by_scans);
}

static struct estimate infer(const struct basis *basis, const struct row_evidence *evidence,
                             enum metric metric)
{
    enum expansion by = expansion_of(metric, basis->abilities);
    double period_ns = basis->sample_period_ns;

    if (metric == METRIC_SLICES)
        return slices_of(basis, evidence);
    if (metric == METRIC_BLOCKED || metric == METRIC_PARKED_SYSCALL)
        return sleep_of(basis, evidence, metric);
    if (metric == METRIC_QUEUED && by < EXPANSIONS)
        return estimate_add(sampled(evidence, COUNT_QUEUED_NS, period_ns),
                            expanded(basis, evidence, metric, by));
    if (by < EXPANSIONS)
        return expanded(basis, evidence, metric, by);
    if (metric == METRIC_SCHEDULER)
        return (struct estimate){.more = evidence->scheduler_ns,
                                 .variance = evidence->scheduler_ns * period_ns,
                                 .unit = period_ns};
    /* The longest is known only from the first to the last sample or scan that met it. */
    if (metric_table[metric].kind == KIND_MAXIMUM && !(basis->abilities & SHOWS_CURRENT_FIBER))
        return (struct estimate){.unit = basis->expansions[BY_GAP_WINDOWS].whole};
    if (metric == METRIC_SLICE_MAX)
        return (struct estimate){.unit = 2 * period_ns / UNITS_IN_BOUND};
    if (metric == METRIC_GAP_MAX)
        return (struct estimate){.unit =
                                     2 * fmax(basis->offcpu_period_ns, period_ns) / UNITS_IN_BOUND};
    /* A pick from a long queue stands for much time, and a group may have been passed over. */
    if (metric == METRIC_QUEUED && basis->queued_ns > 0)
        period_ns = fmax(period_ns, basis->queued_squares / basis->queued_ns * SQUARE_UNIT_NS *
                                        SQUARE_UNIT_NS / UNITS_IN_BOUND);
    if (metric_table[metric].sampled)
        return sampled(evidence, metric_table[metric].sampled, period_ns);
    return (struct estimate){0};
}

/* The estimated share of some slices, such as those that were preempted. */
static struct estimate share_of(struct estimate slices, struct ratio_sums share)
{
    double count = (double)estimate_value(slices), ratio = fmin(ratio_of(&share), 1);

    return (struct estimate){.more = count * ratio,
                             .variance = count * count * ratio_variance(&share) +
                                         ratio * ratio * (slices.variance + pow(slices.doubt, 2)),
                             .unit = fmax(slices.unit, 1)};
}

static void estimate_shares(struct figures *row)
{
    struct estimate slices = row->inferred & METRIC_BIT(METRIC_SLICES)
                                 ? row->of[METRIC_SLICES]
                                 : (struct estimate){.sure = row->evidence->own_slices};

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (metric_table[metric].source == FROM_SLICE_SHARES && row->inferred & METRIC_BIT(metric))
            row->of[metric] = share_of(slices, pool_of(row->evidence, metric).sums);
    }
    row->ends = share_of(slices, pool_of(row->evidence, POOL_ENDS).sums);
}

/* Where no burst has seen a group's brief slices, a time in exact mode may have. Then a sample can
 * stand for as many as ran there in one period. */
static void allow_for_brief_slices(const struct basis *basis, struct figures *row)
{
    double slices = (double)row->counted[METRIC_SLICES];
    double run_ns = (double)(row->counted[METRIC_CPU] + MAX(row->counted[METRIC_BLOCKED], 0));
    double *unit = &row->of[METRIC_SLICES].unit;

    if (slices >= TYPICAL_SLICES_MIN && run_ns > 0 && !pool_of(row->evidence, POOL_MISSED).sums.x)
        *unit = fmax(*unit, basis->sample_period_ns * slices / run_ns);
}

/* Between windows nothing meets a slice that mostly blocks, and a burst is too short for it. */
static void allow_for_blocked_slices(struct figures *row)
{
    struct estimate gaps = row->of[METRIC_GAPS];
    double *unit = &row->of[METRIC_SLICES].unit;

    if (row->of[METRIC_BLOCKED].more > gaps.more * LONG_SLEEP_NS)
        *unit = fmax(*unit, (double)estimate_bounds(gaps).high / UNITS_IN_BOUND);
}

void estimate_row(const struct basis *basis, struct figures *row)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (row->inferred & METRIC_BIT(metric))
            row->of[metric] = infer(basis, row->evidence, metric);
    }
    if (row->inferred & METRIC_BIT(METRIC_SLICES)) {
        allow_for_brief_slices(basis, row);
        allow_for_blocked_slices(row);
    }
    if (row->inferred & (METRIC_BIT(METRIC_SLICES) | metrics_from(FROM_SLICE_SHARES)))
        estimate_shares(row);

    /* No timer can interrupt a context switch, which may take half as long as a sample does.
     * But no more is hidden there than samples have left of the process's CPU time. */
    double gaps =
        (double)(MAX(row->counted[METRIC_GAPS], 0) + estimate_value(row->of[METRIC_GAPS]));
    double hidden_ns =
        fmin(gaps * basis->sample_cost_ns / 2, basis->process_cpu_ns - basis->sampled_ns);
    struct estimate *cpu = &row->of[METRIC_CPU];
    if (row->inferred & METRIC_BIT(METRIC_CPU))
        cpu->unit = fmax(cpu->unit, hidden_ns / UNITS_IN_BOUND);
}

struct estimate estimate_unattributed(const struct basis *basis)
{
    double whole_ns = basis->expansions[BY_GAP_WINDOWS].whole;
    struct estimate missing = {.more = basis->sampled_ns - ratio_of(&basis->burst_cores) * whole_ns,
                               .variance =
                                   ratio_variance(&basis->burst_cores) * whole_ns * whole_ns,
                               .unit = basis->sample_period_ns};
    /* A little is only chance. */
    bool is_real = !(basis->abilities & SHOWS_CURRENT_FIBER) && basis->burst_cores.x > 0 &&
                   missing.more > basis->sampled_ns / 4;

    return is_real ? missing : (struct estimate){0};
}

/* Takes what exceeds the room off the estimates, in proportion to their variances or their sizes.
 */
static void shrink(struct figures *rows, size_t count, metric_set metrics, int64_t room_ns,
                   bool by_variance)
{
    double excess_ns = 1 - (double)room_ns, weights = 0;

    for (struct figures *row = rows; row < rows + count; row++) {
        for (metric_set left = metrics; left; left &= left - 1) {
            enum metric metric = __builtin_ctzll(left);
            const struct estimate *part = &row->of[metric];

            excess_ns += (double)MAX(row->counted[metric], 0) + part->more;
            weights += by_variance && part->more > 0 ? part->variance : part->more;
        }
    }
    for (struct figures *row = rows; row < rows + count && excess_ns > 1 && weights > 0; row++) {
        for (metric_set left = metrics; left; left &= left - 1) {
            struct estimate *part = &row->of[__builtin_ctzll(left)];
            double weight = by_variance ? part->variance : part->more;

            part->more = fmax(part->more - excess_ns * weight / weights, 0);
        }
    }
}

/* The loosest estimates give way first. */
static void fit(struct figures *rows, size_t count, metric_set metrics, int64_t room_ns)
{
    shrink(rows, count, metrics, room_ns, true);
    shrink(rows, count, metrics, room_ns, false);
}

void estimate_fit(struct figures *rows, size_t count, int64_t room_ns)
{
    fit(rows, count, FITTED_TIMES, room_ns);
}

static struct estimate sum_of(const struct figures *groups, size_t count, enum metric metric)
{
    struct estimate sum = {0};

    for (const struct figures *group = groups; group < groups + count; group++)
        sum = estimate_add(sum, group->of[metric]);
    return sum;
}

/* The Kalman update for an observed sum: each group takes a part of the difference by how much its
 * error has in common with that of the sum. */
static void calibrate(struct figures *groups, size_t count, enum metric metric,
                      const struct own_count *own)
{
    /* A group with nothing to go by has no variance, but can be all the further off. */
    for (struct figures *group = groups; group < groups + count; group++)
        group->of[metric].variance += group->of[metric].sure ? pow(group->of[metric].unit, 2) : 0;

    struct estimate sum = sum_of(groups, count, metric);
    double difference = own->count - (double)estimate_value(sum);
    double variance = sum.variance + sum.doubt * sum.doubt;

    for (struct figures *group = groups; group < groups + count && variance > 0; group++) {
        struct estimate *part = &group->of[metric];
        double gain = (part->variance + part->doubt * sum.doubt) / variance;
        double left = part->variance + part->doubt * part->doubt - gain * gain * variance;

        part->more = fmax(part->more + gain * difference, 0);
        part->variance = fmax(left, 0) + gain * gain * own->variance;
        part->doubt = 0;
        part->unit = fmax(part->unit * (1 - gain), 0.1);
    }
    /* What samples met may lie just beyond the period's end. */
    sum = sum_of(groups, count, metric);
    double room = fmax(own->count - (double)sum.sure, 0);
    for (struct figures *group = groups; group < groups + count; group++) {
        struct estimate *part = &group->of[metric];

        part->sure = MIN(part->sure, (int64_t)own->count);
        if (sum.more > room)
            part->more *= room / sum.more;
    }
}

static const struct own_count *own_count_of(const struct basis *basis, enum metric metric)
{
    const struct own_count *own = metric == METRIC_SLICES   ? &basis->own_slices
                                  : metric == METRIC_STEALS ? &basis->own_steals
                                                            : NULL;

    return own && !own->missing_ns ? own : NULL;
}

/* Samples do not see who holds up a fiber that is in no queue, so it may have been any group. */
static void allow_for_unseen_delay(struct figures *groups, size_t count, struct figures *totals,
                                   int64_t queued_ns)
{
    double unseen_ns = (double)queued_ns - sum_of(groups, count, METRIC_DELAY_CAUSED).more;

    for (size_t i = 0; i <= count; i++) {
        struct estimate *delay = &(i < count ? &groups[i] : totals)->of[METRIC_DELAY_CAUSED];

        delay->unit = fmax(delay->unit, unseen_ns / 3);
    }
}

void estimate_reconcile(const struct basis *basis, struct figures *groups, size_t count,
                        struct figures *totals)
{
    int64_t queued_ns = MAX(totals->counted[METRIC_QUEUED], 0) +
                        estimate_value(sum_of(groups, count, METRIC_QUEUED));

    fit(groups, count, METRIC_BIT(METRIC_DELAY_CAUSED), queued_ns);
    if (basis->abilities & YIELDS_OUTSIDE_QUEUES)
        allow_for_unseen_delay(groups, count, totals, queued_ns);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct own_count *own = own_count_of(basis, metric);
        struct estimate *total = &totals->of[metric];

        if (!(totals->inferred & METRIC_BIT(metric)) || metric_table[metric].kind > KIND_COUNT)
            continue;
        if (own) {
            calibrate(groups, count, metric, own);
            *total = own->variance ? (struct estimate){0, own->count, own->variance, .unit = 1}
                                   : (struct estimate){.sure = (int64_t)own->count};
        } else {
            /* The groups' errors partly cancel, so the sum has the relative error of the whole. */
            struct estimate sum = sum_of(groups, count, metric);

            if (total->more > 0 && metric_table[metric].source != FROM_SLICE_SHARES) {
                struct estimate whole = estimate_scale(*total, sum.more / total->more);

                if (whole.variance + pow(whole.doubt, 2) < pow(sum.more / 4, 2)) {
                    sum.variance = whole.variance;
                    sum.doubt = whole.doubt;
                }
            }
            sum.unit = fmax(total->unit, 0.1);
            *total = sum;
        }
        for (size_t i = 0; metric == METRIC_SLICES && i < count; i++)
            estimate_shares(&groups[i]);
    }
}

void estimate_complete(struct figures *row)
{
    struct estimate *of = row->of;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        of[metric].sure += MAX(row->counted[metric], 0);
    of[METRIC_OFFCPU] =
        estimate_add(of[METRIC_BLOCKED], estimate_add(of[METRIC_PREEMPTED], of[METRIC_THROTTLED]));
    of[METRIC_RUN] = estimate_add(of[METRIC_CPU], of[METRIC_OFFCPU]);
    of[METRIC_PARKED] = (struct estimate){0};
    for (enum metric cause = METRIC_PARKED_IO; cause <= METRIC_PARKED_OTHER; cause++)
        of[METRIC_PARKED] = estimate_add(of[METRIC_PARKED], of[cause]);
}
