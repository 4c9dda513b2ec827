/*
 * Ten simulated seconds of the default mode on each of several loads, over many seeds: bias, the
 * coverage of the bounds, and the cost. FIBERPROF_SEEDS sets the number of seeds, and with
 * FIBERPROF_VERBOSE each figure's results are printed.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#undef fail
#include "base/clock.h"
#include "simulator/simulation.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define US NS_PER_US
#define MS NS_PER_MS
#define SECONDS 10
#define TOTALS (-1)
#define QUEUES (SHOWS_READY | SHOWS_QUEUES)

/* In at least 80% of the runs, the figure is within this share of the truth. */
struct expectation {
    int group;
    enum metric metric;
    double within;
};

struct scenario {
    struct load load;
    struct expectation expectations[12];
};

static const enum metric judged[] = {METRIC_RUN,       METRIC_BLOCKED,      METRIC_SLICES,
                                     METRIC_QUEUED,    METRIC_DELAY_CAUSED, METRIC_SLICE_P99,
                                     METRIC_QUEUED_P99};

struct score {
    int shown, covered, close, off_twofold;
    double error, worst;
};

static struct score scores[LOAD_GROUPS_MAX + 1][METRIC_COUNT], intervals;

static unsigned seeds(void)
{
    return strtoul(getenv("FIBERPROF_SEEDS") ?: "3", NULL, 10);
}

static const struct row *row_of(const struct snapshot *report, int group)
{
    vec_each (row, &report->groups.shown)
        if (row->name && row->name[0] == LOAD_FIRST_GROUP + group)
            return row;
    return group == TOTALS ? &report->totals : NULL;
}

static void score(struct score *sum, const struct row *row, enum metric metric, int64_t truth,
                  double within)
{
    if (!row || row->values[metric] == UNKNOWN || !row->bounds[metric].high)
        return;

    double ratio = (double)row->values[metric] / fmax((double)truth, 1);
    bool is_off_twofold = ratio > 2 || ratio < 0.5;
    if (getenv("FIBERPROF_VERBOSE") && is_off_twofold)
        printf("%s of %s: %lld to %lld, and truly %lld\n", metric_table[metric].name, row->name,
               (long long)row->bounds[metric].low, (long long)row->bounds[metric].high,
               (long long)truth);
    sum->off_twofold += is_off_twofold;
    sum->shown++;
    sum->covered += row->bounds[metric].low <= truth && truth <= row->bounds[metric].high;
    sum->close += fabs(ratio - 1) <= within;
    sum->error += ratio - 1;
    sum->worst = fmax(sum->worst, fmax(ratio, 1 / ratio));
}

static void check_consistency(const struct snapshot *report)
{
    int64_t delay_ns = 0;

    vec_each (row, &report->groups.shown) {
        const int64_t *values = row->values;

        for (size_t i = 0; i < ARRAY_SIZE(judged); i++) {
            int64_t total = report->totals.values[judged[i]];

            if (metric_table[judged[i]].kind != KIND_PERCENTILE && total != UNKNOWN)
                assert_true(values[judged[i]] <= total);
        }
        assert_true(values[METRIC_SLICE_P99] == UNKNOWN ||
                    values[METRIC_SLICE_P50] <= values[METRIC_SLICE_P99]);
        assert_true(values[METRIC_SLICE_MAX] == UNKNOWN ||
                    values[METRIC_SLICE_P99] <= values[METRIC_SLICE_MAX]);
        delay_ns += values[METRIC_DELAY_CAUSED] > 0 ? values[METRIC_DELAY_CAUSED] : 0;
    }
    assert_true(report->totals.values[METRIC_QUEUED] == UNKNOWN ||
                delay_ns <= report->totals.values[METRIC_QUEUED]);
}

static void run_intervals(void)
{
    int64_t before[LOAD_GROUPS_MAX][METRIC_COUNT] = {0};

    for (int second = 0; second < SECONDS; second++) {
        struct snapshot report;

        simulation_run(NS_PER_S, &report, NULL);
        check_consistency(&report);
        for (int group = 0; group < LOAD_GROUPS_MAX; group++) {
            for (const enum metric *metric = judged; *metric != METRIC_SLICE_P99; metric++) {
                int64_t truth = load_truth(group, *metric);

                score(&intervals, row_of(&report, group), *metric, truth - before[group][*metric],
                      0);
                before[group][*metric] = truth;
            }
        }
        snapshot_release(&report);
    }
}

static double within_of(const struct scenario *scenario, int group, enum metric metric)
{
    for (const struct expectation *each = scenario->expectations; each->within; each++) {
        if (each->group == group && each->metric == metric)
            return each->within;
    }
    return 0;
}

/* Returns the true cost, as a share of the CPU time. */
static double run_once(const struct scenario *scenario, unsigned seed)
{
    struct snapshot summary;

    simulation_start(&scenario->load, seed);
    run_intervals();
    simulation_sum_up(&summary);
    check_consistency(&summary);
    for (int group = TOTALS; group < LOAD_GROUPS_MAX; group++) {
        for (size_t i = 0; i < ARRAY_SIZE(judged); i++)
            score(&scores[group + 1][judged[i]], row_of(&summary, group), judged[i],
                  load_truth(group, judged[i]), within_of(scenario, group, judged[i]));
    }

    double cost = (double)attached.cost_ns / (double)load_cpu_ns();
    double reported = summary.quality.overhead_pct / 100;
    assert_true(reported > 0.8 * cost && reported < 1.5 * cost);
    cost = (double)attached.cost_ns / fmax((double)load_cpu_ns(), SECONDS * NS_PER_S / 4.0);
    snapshot_release(&summary);
    simulation_stop();
    return cost;
}

static void print_scores(double cost)
{
    for (int group = TOTALS; group < LOAD_GROUPS_MAX; group++) {
        for (size_t i = 0; i < ARRAY_SIZE(judged); i++) {
            const struct score *sum = &scores[group + 1][judged[i]];

            if (sum->shown)
                printf("%2d %-16s shown %3d covered %3d close %3d bias %+5.1f%% worst %.2f\n",
                       group, metric_table[judged[i]].name, sum->shown, sum->covered, sum->close,
                       100 * sum->error / sum->shown, sum->worst);
        }
    }
    printf("intervals: shown %d covered %d worst %.2f; cost %.2f%%\n", intervals.shown,
           intervals.covered, intervals.worst, 100 * cost);
}

static void is_measured_well(void **state)
{
    const struct scenario *scenario = *state;
    struct score all = {0};
    double cost = 0;

    memset(scores, 0, sizeof scores);
    intervals = (struct score){0};
    for (unsigned seed = 0; seed < seeds(); seed++)
        cost += run_once(scenario, seed) / seeds();
    if (getenv("FIBERPROF_VERBOSE"))
        print_scores(cost);

    for (int group = TOTALS; group < LOAD_GROUPS_MAX; group++) {
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            const struct score *sum = &scores[group + 1][metric];

            all.shown += sum->shown;
            all.covered += sum->covered;
            assert_true(sum->worst < 2);
            if (within_of(scenario, group, metric) && sum->close < (int)(0.8 * seeds())) {
                print_error("group %d has %s right in only %d runs\n", group,
                            metric_table[metric].name, sum->close);
                _fail(__FILE__, __LINE__);
            }
        }
    }
    assert_true(all.covered >= 0.9 * all.shown);
    assert_true(intervals.covered >= 0.9 * intervals.shown);
    assert_true(intervals.worst < 2.5);
    assert_true(intervals.off_twofold <= 0.005 * intervals.shown);
    assert_true(cost <= 0.007);
}

/* With a tenth, a two-hundredth and the rest of the CPU time. */
static struct scenario three_groups = {{1, QUEUES, {{40, 50 * US}, {2, 115 * US}, {1, 11 * US}}},
                                       {{0, METRIC_RUN, 0.1},
                                        {0, METRIC_SLICES, 0.1},
                                        {0, METRIC_QUEUED, 0.1},
                                        {0, METRIC_SLICE_P99, 0.25},
                                        {1, METRIC_RUN, 0.1},
                                        {1, METRIC_SLICES, 0.1},
                                        {1, METRIC_QUEUED, 0.1},
                                        {1, METRIC_SLICE_P99, 0.25},
                                        {2, METRIC_SLICES, 0.25},
                                        {2, METRIC_QUEUED, 0.25},
                                        {0, METRIC_DELAY_CAUSED, 0.1}}};

static struct scenario long_tail = {
    {1, SHOWS_READY | SHOWS_WORKER_COUNTS, {{1, 100 * US, 50, 60 * MS}, {20, 25 * US}}},
    {{0, METRIC_SLICE_P99, 0.25}, {0, METRIC_RUN, 0.1}, {1, METRIC_SLICES, 0.1}}};

/* A burst sees only one part of a round, and the budget buys few samples. */
static struct scenario long_rounds_and_dear_samples = {
    {1, SHOWS_READY, {{39, 100 * US}, {1, 60 * MS}, {200, 125 * US}}, .sample_ns = 50 * US},
    {{1, METRIC_SLICES, 0.1}, {1, METRIC_SLICE_P99, 0.25}}};

static struct scenario a_blocker_among_others = {
    {2, QUEUES, {{1, 30 * MS}, {1, 100 * US, .block_ns = 20 * MS}, {100, 100 * US}}},
    {{0, METRIC_SLICES, 0.1},
     {1, METRIC_SLICES, 0.1},
     {1, METRIC_SLICE_P99, 0.25},
     {2, METRIC_SLICES, 0.1},
     {2, METRIC_QUEUED, 0.1},
     {2, METRIC_QUEUED_P99, 0.25},
     {1, METRIC_DELAY_CAUSED, 0.25}}};

static struct scenario long_waits = {
    {1, SHOWS_QUEUES, {{100, 200 * US}}},
    {{0, METRIC_QUEUED, 0.1}, {0, METRIC_SLICES, 0.1}, {0, METRIC_QUEUED_P99, 0.25}}};

/* Its workers sleep so often that the scheduler hooks are on only in windows. */
static struct scenario half_busy_with_one_long_sleep = {
    {2,
     QUEUES,
     {{100, 40 * US, .sleep_ns = 5 * MS},
      {20, 50 * US, .sleep_ns = 8 * MS},
      {1, 10 * US, .block_ns = 200 * MS, .from_ns = 4000 * MS, .until_ns = 4001 * MS}}},
    {{0, METRIC_RUN, 0.1},
     {0, METRIC_SLICES, 0.1},
     {1, METRIC_RUN, 0.1},
     {2, METRIC_BLOCKED, 0.25}}};

/* Samples miss most of the blocker's slices, bursts are too short for them, and the hooks are on
 * only in windows. */
static struct scenario a_blocker_among_many_sleeps = {
    {2, QUEUES, {{100, 10 * US, .sleep_ns = 5 * MS}, {1, 100 * US, .block_ns = 20 * MS}}},
    {{0, METRIC_SLICES, 0.1}, {1, METRIC_BLOCKED, 0.25}}};

static struct scenario many_short_sleeps = {
    {2, QUEUES, {{8, 20 * US, .block_ns = 60 * US}, {2, 100 * US}}},
    {{0, METRIC_BLOCKED, 0.1}, {0, METRIC_SLICES, 0.1}, {1, METRIC_RUN, 0.1}}};

static struct scenario brief_slices = {
    {1, SHOWS_READY | SHOWS_WORKER_COUNTS, {{8, 4 * US}, {4, 12 * US}}},
    {{0, METRIC_SLICES, 0.1}, {1, METRIC_SLICES, 0.1}}};

static void a_rush_keeps_to_the_budget_in_each_second_and_ends_in_exact_mode(void **state)
{
    static const struct load load = {1,
                                     QUEUES,
                                     {{2, 50 * US, .sleep_ns = 20 * MS},
                                      {8, 2 * US, .from_ns = 2500 * MS, .until_ns = 5500 * MS}}};

    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        simulation_start(&load, seed);
        for (int second = 0; second < 12; second++) {
            int64_t before_ns = attached.cost_ns;
            struct snapshot report;

            simulation_run(NS_PER_S, &report, NULL);
            assert_in_range(attached.cost_ns - before_ns, 1, NS_PER_S / 100);
            if (second < 2 || second == 11)
                assert_int_equal(report.quality.effective_mode, EFFECTIVE_EXACT);
            if (second == 3 || second == 4)
                assert_int_equal(report.quality.effective_mode, EFFECTIVE_BURST);
            snapshot_release(&report);
        }
        simulation_stop();
    }
}

static void hooks_that_are_replaced_late_spoil_only_the_time_without_them(void **state)
{
    static const struct load load = {
        1,
        QUEUES,
        {{8, 20 * US}, {8, 2 * US, .block_ns = 10 * US, .from_ns = 1700 * MS}},
        .hold_up_ns = 100 * MS};

    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        struct snapshot report;

        simulation_start(&load, seed);
        simulation_run(4 * NS_PER_S, &report, NULL);
        assert_float_equal((double)report.totals.values[METRIC_CPU] / (double)load_cpu_ns(), 1,
                           0.1);
        snapshot_release(&report);
        simulation_stop();
    }
}

/* Most of these intervals have no burst, and too few samples for a figure to be shown. */
static void a_daemons_counters_and_histograms_add_up_over_brief_intervals(void **state)
{
    double slices = 0, run_ns = 0, waits = 0, lengths = 0;

    (void)state;
    simulation_start(&three_groups.load, 1);
    for (int interval = 0; interval < 100; interval++) {
        struct snapshot report;
        struct deltas deltas = {0};

        simulation_run(100 * MS, &report, &deltas);
        vec_each (delta, &deltas.rows[ROW_GROUP]) {
            if (!delta->name || delta->name[0] != LOAD_FIRST_GROUP + 1)
                continue;
            slices += (double)delta->values[METRIC_SLICES];
            run_ns += (double)delta->values[METRIC_RUN];
            for (int i = 0; i < COARSE_BUCKETS; i++) {
                waits += delta->histograms[HISTOGRAM_QUEUED].weights[i];
                lengths += delta->histograms[HISTOGRAM_SLICE].weights[i];
            }
        }
        deltas_release(&deltas);
        snapshot_release(&report);
    }

    double true_slices = (double)load_truth(1, METRIC_SLICES);
    assert_float_equal(run_ns / (double)load_truth(1, METRIC_RUN), 1, 0.15);
    assert_float_equal(slices / true_slices, 1, 0.2);
    assert_float_equal(lengths / true_slices, 1, 0.2);
    assert_float_equal(waits / true_slices, 1, 0.3);
    simulation_stop();
}

#define SCENARIO(name)                                  \
    {                                                   \
#name, is_measured_well, .initial_state = &name \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(three_groups),
        SCENARIO(long_tail),
        SCENARIO(long_rounds_and_dear_samples),
        SCENARIO(a_blocker_among_others),
        SCENARIO(long_waits),
        SCENARIO(half_busy_with_one_long_sleep),
        SCENARIO(a_blocker_among_many_sleeps),
        SCENARIO(many_short_sleeps),
        SCENARIO(brief_slices),
        cmocka_unit_test(a_rush_keeps_to_the_budget_in_each_second_and_ends_in_exact_mode),
        cmocka_unit_test(hooks_that_are_replaced_late_spoil_only_the_time_without_them),
        cmocka_unit_test(a_daemons_counters_and_histograms_add_up_over_brief_intervals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
