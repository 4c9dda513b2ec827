#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "model/aggregate/aggregator.h"

#define ALL (~(metric_set)0)

static struct aggregator *aggregator;
static struct snapshot snapshot;

static int open_aggregator(void **state)
{
    (void)state;
    aggregator = aggregator_new(MODE_AUTO, (struct ranking){METRIC_RUN, 3});
    snapshot = (struct snapshot){0};
    return 0;
}

static int close_aggregator(void **state)
{
    (void)state;
    snapshot_release(&snapshot);
    aggregator_free(aggregator);
    return 0;
}

static void add(struct entry *entry, int64_t run_ns, int64_t slices, int64_t queued_ns)
{
    int64_t values[METRIC_COUNT] = {[METRIC_RUN] = run_ns,
                                    [METRIC_CPU] = run_ns,
                                    [METRIC_SLICES] = slices,
                                    [METRIC_QUEUED] = queued_ns};

    entry_add(entry, values);
}

static void end(enum effective_mode mode, int64_t duration_ms, metric_set known)
{
    aggregator_end_poll(aggregator, &(struct poll_period){.duration_ns = duration_ms * NS_PER_MS,
                                                          .mode = mode,
                                                          .known = {known, known, known, known}});
}

static void take(enum period period)
{
    snapshot_release(&snapshot);
    snapshot = (struct snapshot){0};
    aggregator_snapshot(aggregator, period, &snapshot);
}

static void
a_metric_that_was_measured_for_most_of_a_period_is_an_estimate_and_else_null(void **state)
{
    metric_set without_waits = ALL & ~METRIC_BIT(METRIC_QUEUED);

    (void)state;
    add(aggregator_group(aggregator, "a"), 10, 1, 700);
    end(EFFECTIVE_EXACT, 950, ALL);
    end(EFFECTIVE_BURST, 50, without_waits);
    take(PERIOD_RUN);
    assert_int_equal(snapshot.groups.shown.items[0].values[METRIC_QUEUED], 700);
    assert_int_equal(snapshot.quality.estimated, METRIC_BIT(METRIC_QUEUED));
    assert_int_equal(snapshot.quality.effective_mode, EFFECTIVE_MIXED);

    end(EFFECTIVE_BURST, 500, without_waits);
    take(PERIOD_RUN);
    assert_int_equal(snapshot.groups.shown.items[0].values[METRIC_QUEUED], UNKNOWN);
    assert_int_equal(snapshot.quality.estimated, 0);
}

static int64_t waits_shown(enum period period)
{
    take(period);
    return snapshot.groups.shown.items[0].values[METRIC_QUEUED];
}

static void a_late_count_makes_up_for_what_each_period_missed_and_no_more(void **state)
{
    metric_set waits = METRIC_BIT(METRIC_QUEUED);

    (void)state;
    end(EFFECTIVE_EXACT, 900, ALL & ~waits);
    aggregator_next_interval(aggregator);
    add(aggregator_group(aggregator, "a"), 10, 1, 700);
    aggregator_end_poll(aggregator, &(struct poll_period){.duration_ns = 100 * NS_PER_MS,
                                                          .mode = EFFECTIVE_EXACT,
                                                          .known = {ALL, ALL, ALL, ALL},
                                                          .late = waits,
                                                          .late_ns = 900 * NS_PER_MS});
    assert_int_equal(waits_shown(PERIOD_RUN), 700);
    assert_int_equal(waits_shown(PERIOD_INTERVAL), 700);

    end(EFFECTIVE_EXACT, 100, ALL & ~waits);
    assert_int_equal(waits_shown(PERIOD_RUN), 700);
    assert_int_equal(waits_shown(PERIOD_INTERVAL), UNKNOWN);
}

/* A second of samples, each of which met a slice of its own, in that many of them. */
static const struct row *row_sampled(int64_t samples)
{
    const int64_t period_ns = 2 * NS_PER_MS;
    struct sources sources = {EFFECTIVE_SAMPLE, SHOWS_CURRENT_FIBER, .duration_ns = NS_PER_S,
                              .sample_period_ns = period_ns};
    struct reading reading = {
        .counts = {[COUNT_CPU_NS] = samples * period_ns,
                   [COUNT_CPU_SQUARES] = samples * (int64_t)sample_square(period_ns)}};
    struct entry *group = aggregator_group(aggregator, "a");
    struct poll_period period = {0};

    aggregator_next_interval(aggregator);
    sources_describe(&sources, &period);
    aggregator_observe(aggregator, &sources, &(struct activity){0}, period.inferred[ROW_TOTALS]);
    entry_observe(group, &(struct observation){.reading = &reading}, &(struct weights){0},
                  period.inferred[ROW_GROUP]);
    aggregator_end_poll(aggregator, &period);
    take(PERIOD_INTERVAL);
    return &snapshot.groups.shown.items[0];
}

/* Garwood's exact interval for a Poisson count is 1.62 to 11.67 for 5, and 81.4 to 121.6 for 100.
 */
static void few_samples_give_bounds_but_no_figure(void **state)
{
    const struct row *row = row_sampled(5);

    (void)state;
    assert_int_equal(row->values[METRIC_CPU], UNKNOWN);
    assert_float_equal((double)row->bounds[METRIC_CPU].low / 2e6, 1.62, 0.03);
    assert_float_equal((double)row->bounds[METRIC_CPU].high / 2e6, 11.67, 0.03);

    row = row_sampled(100);
    assert_int_equal(row->values[METRIC_CPU], 200 * NS_PER_MS);
    assert_float_equal((double)row->bounds[METRIC_CPU].low / 2e6, 81.4, 0.1);
    assert_float_equal((double)row->bounds[METRIC_CPU].high / 2e6, 121.6, 0.1);
}

static void a_slice_that_is_still_open_counts_in_the_percentiles(void **state)
{
    struct distribution lengths = {0};
    struct entry *group = aggregator_group(aggregator, "stuck");

    (void)state;
    lengths.weights[histogram_bucket(12 * NS_PER_US)] = 20;
    entry_add_lengths(group, HISTOGRAM_SLICE, &lengths);
    entry_add(group, (int64_t[METRIC_COUNT]){[METRIC_SLICE_MAX] = 2 * NS_PER_S});
    end(EFFECTIVE_EXACT, 3000, ALL);
    take(PERIOD_RUN);
    assert_in_range(snapshot.groups.shown.items[0].values[METRIC_SLICE_P50], 11000, 13000);
    assert_in_range(snapshot.groups.shown.items[0].values[METRIC_SLICE_P99], 1.8e9, 2e9);
}

static void an_interval_holds_only_what_happened_in_it(void **state)
{
    (void)state;
    add(aggregator_group(aggregator, "early"), 10, 1, 0);
    end(EFFECTIVE_EXACT, 1000, ALL);
    aggregator_next_interval(aggregator);
    add(aggregator_group(aggregator, NULL), 20, 2, 0);
    end(EFFECTIVE_EXACT, 300, ALL);

    take(PERIOD_INTERVAL);
    assert_int_equal(snapshot.duration_ns, 300 * NS_PER_MS);
    assert_int_equal(snapshot.groups.total, 1);
    assert_null(snapshot.groups.shown.items[0].name);
    take(PERIOD_RUN);
    assert_int_equal(snapshot.groups.total, 2);
}

static void the_finished_fibers_that_make_room_are_the_least_and_are_counted(void **state)
{
    const int count = 3 * AGGREGATOR_CLOSED_MAX;

    (void)state;
    for (int id = 1; id <= count; id++) {
        struct entry *fiber = aggregator_add_fiber(aggregator, id);

        add(fiber, id == 5 ? 1000 : 1, 1, 0);
        fiber->is_closed = true;
        if (id % 1024 == 0)
            end(EFFECTIVE_EXACT, 1, ALL);
    }
    take(PERIOD_RUN);
    assert_int_equal(snapshot.fibers.shown.count, 3);
    assert_int_equal(snapshot.fibers.shown.items[0].id, 5);
    assert_in_range(snapshot.fibers.total, 1, AGGREGATOR_CLOSED_MAX);
    assert_int_equal(snapshot.fibers.total + snapshot.quality.unlisted_fibers, count);
}

static void count_entry(const struct entry *entry, void *count)
{
    (void)entry;
    ++*(int *)count;
}

static void finished_fibers_that_no_summary_could_show_are_only_counted(void **state)
{
    const int count = 3 * AGGREGATOR_CLOSED_MAX;
    int open = 0;

    (void)state;
    for (int id = 1; id <= count; id++) {
        struct entry *fiber = aggregator_add_fiber(aggregator, id);

        add(fiber, id == 5 ? 1000 : 1, 1, 0);
        fiber->is_closed = id > 2;
        if (id % 700 == 0) {
            end(EFFECTIVE_EXACT, 1, ALL);
            aggregator_next_interval(aggregator);
        }
    }
    take(PERIOD_RUN);
    assert_int_equal(snapshot.fibers.shown.items[0].id, 5);
    assert_int_equal(snapshot.fibers.total, count);
    assert_int_equal(snapshot.quality.unlisted_fibers, 0);
    aggregator_each_open(aggregator, ROW_FIBER, count_entry, &open);
    assert_int_equal(open, 2);
}

static void the_finished_workers_that_make_room_are_counted(void **state)
{
    const int count = AGGREGATOR_CLOSED_MAX + 1;

    (void)state;
    for (int tid = 1; tid <= count; tid++) {
        struct entry *worker = aggregator_add_worker(aggregator, tid);

        add(worker, 1, 1, 0);
        worker->is_closed = true;
    }
    end(EFFECTIVE_EXACT, 1, ALL);
    take(PERIOD_RUN);
    assert_in_range(snapshot.workers.total, 1, AGGREGATOR_CLOSED_MAX);
    assert_int_equal(snapshot.workers.total + snapshot.quality.unlisted_workers, count);

    aggregator_next_interval(aggregator);
    aggregator_trim(aggregator);
    take(PERIOD_RUN);
    assert_in_range(snapshot.workers.total, 1, 256);
    assert_int_equal(snapshot.workers.total + snapshot.quality.unlisted_workers, count);
}

static void aggregator_that_are_kept_for_weeks_neither_grow_nor_overflow(void **state)
{
    const int64_t million_fibers_ns = NS_PER_S * 60 * 1000000;

    (void)state;
    for (int minute = 1; minute <= 1000; minute++) {
        struct entry *fiber = aggregator_add_fiber(aggregator, minute);

        add(fiber, 1, 1, 0);
        fiber->is_closed = true;
        add(aggregator_totals(aggregator), 1, 1, million_fibers_ns);
        end(EFFECTIVE_EXACT, 60000, ALL);
        take(PERIOD_INTERVAL);
        assert_int_equal(snapshot.totals.values[METRIC_QUEUED], million_fibers_ns);
        aggregator_next_interval(aggregator);
        aggregator_trim(aggregator);
    }
    take(PERIOD_RUN);
    assert_int_equal(snapshot.totals.values[METRIC_QUEUED], UNKNOWN);
    assert_int_equal(snapshot.totals.values[METRIC_SLICES], 1000);
    assert_in_range(snapshot.fibers.total, 1, 256);
    assert_int_equal(snapshot.fibers.total + snapshot.quality.unlisted_fibers, 1000);
}

static void a_slice_that_ends_during_a_poll_gives_no_percentile_beyond_the_longest(void **state)
{
    struct distribution lengths = {{[HISTOGRAM_BUCKETS / 2] = 1}};
    struct entry *group = aggregator_group(aggregator, "late");

    (void)state;
    add(group, 100, 1, 0);
    entry_add_lengths(group, HISTOGRAM_SLICE, &lengths);
    end(EFFECTIVE_EXACT, 1000, ALL);
    take(PERIOD_INTERVAL);
    assert_int_equal(snapshot.groups.shown.items[0].values[METRIC_SLICE_P99], UNKNOWN);

    entry_add(group, (int64_t[METRIC_COUNT]){[METRIC_SLICE_MAX] = 150});
    take(PERIOD_RUN);
    assert_int_equal(snapshot.groups.shown.items[0].values[METRIC_SLICE_P99], 150);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_aggregator, close_aggregator)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_metric_that_was_measured_for_most_of_a_period_is_an_estimate_and_else_null),
        TEST(a_late_count_makes_up_for_what_each_period_missed_and_no_more),
        TEST(few_samples_give_bounds_but_no_figure),
        TEST(a_slice_that_is_still_open_counts_in_the_percentiles),
        TEST(an_interval_holds_only_what_happened_in_it),
        TEST(a_slice_that_ends_during_a_poll_gives_no_percentile_beyond_the_longest),
        TEST(the_finished_fibers_that_make_room_are_the_least_and_are_counted),
        TEST(finished_fibers_that_no_summary_could_show_are_only_counted),
        TEST(the_finished_workers_that_make_room_are_counted),
        TEST(aggregator_that_are_kept_for_weeks_neither_grow_nor_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
