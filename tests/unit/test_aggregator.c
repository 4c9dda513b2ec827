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

static void slices_are_null_where_much_of_the_time_had_none_counted(void **state)
{
    struct entry *mostly_counted = aggregator_add_fiber(aggregator, 1),
                 *uncounted = aggregator_add_fiber(aggregator, 2);

    (void)state;
    add(mostly_counted, 950, 9, 0);
    add(mostly_counted, 50, UNKNOWN, 0);
    add(uncounted, 10, 1, 0);
    add(uncounted, 500, UNKNOWN, 0);
    end(EFFECTIVE_BURST, 1000, ALL);
    take(PERIOD_INTERVAL);
    assert_int_equal(snapshot.fibers.shown.items[0].values[METRIC_SLICES], 9);
    assert_int_equal(snapshot.fibers.shown.items[1].values[METRIC_SLICES], UNKNOWN);
}

static int64_t slices_shown(struct entry *entry, int64_t slices, int64_t uncounted_ms)
{
    add(entry, 2 * NS_PER_MS, slices, 0);
    add(entry, uncounted_ms * NS_PER_MS, UNKNOWN, 0);
    return entry_value(entry, PERIOD_RUN, ALL, METRIC_SLICES);
}

static void one_stray_sample_does_not_void_what_bursts_counted_of_a_group(void **state)
{
    (void)state;
    assert_int_equal(slices_shown(aggregator_group(aggregator, "stray"), 35000, 2), 35000);
    assert_int_equal(slices_shown(aggregator_totals(aggregator), 35000, 2), 35000);
    assert_int_equal(slices_shown(aggregator_group(aggregator, "few slices"), 3000, 2), UNKNOWN);
    assert_int_equal(slices_shown(aggregator_group(aggregator, "many samples"), 1000000, 20),
                     UNKNOWN);
    assert_int_equal(slices_shown(aggregator_add_fiber(aggregator, 1), 35000, 2), UNKNOWN);
}

static void add_and_count_late(struct entry *entry, int64_t uncounted_ms)
{
    int64_t values[METRIC_COUNT] = {[METRIC_CPU] = 500 * NS_PER_MS,
                                    [METRIC_SLICES] = 1000,
                                    [METRIC_PREEMPTIONS] = 100,
                                    [METRIC_MIGRATIONS] = UNKNOWN};

    entry_add(entry, values);
    entry_count_late(entry, uncounted_ms * NS_PER_MS, values);
}

static void time_before_a_groups_first_burst_is_counted_in_the_periods_that_hold_it(void **state)
{
    struct entry *group = aggregator_group(aggregator, "late");

    (void)state;
    add(group, 1000 * NS_PER_MS, UNKNOWN, 0);
    aggregator_next_interval(aggregator);
    add(group, 250 * NS_PER_MS, UNKNOWN, 0);
    add_and_count_late(group, 1250);
    assert_int_equal(entry_value(group, PERIOD_RUN, ALL, METRIC_SLICES), 3500);
    assert_int_equal(entry_value(group, PERIOD_RUN, ALL, METRIC_PREEMPTIONS), 350);
    assert_int_equal(entry_value(group, PERIOD_RUN, ALL, METRIC_MIGRATIONS), 0);
    assert_int_equal(entry_value(group, PERIOD_INTERVAL, ALL, METRIC_SLICES), 1500);
}

static void one_poll_period_does_not_speak_for_a_long_time_before_it(void **state)
{
    struct entry *group = aggregator_group(aggregator, "very late");

    (void)state;
    add(group, 10000 * NS_PER_MS, UNKNOWN, 0);
    add_and_count_late(group, 10000);
    assert_int_equal(entry_value(group, PERIOD_RUN, ALL, METRIC_SLICES), UNKNOWN);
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
    uint32_t counts[HISTOGRAM_BUCKETS] = {[HISTOGRAM_BUCKETS / 2] = 1};
    struct entry *group = aggregator_group(aggregator, "late");

    (void)state;
    add(group, 100, 1, 0);
    entry_add_lengths(group, HISTOGRAM_SLICE, counts, 1);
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
        TEST(slices_are_null_where_much_of_the_time_had_none_counted),
        TEST(one_stray_sample_does_not_void_what_bursts_counted_of_a_group),
        TEST(time_before_a_groups_first_burst_is_counted_in_the_periods_that_hold_it),
        TEST(one_poll_period_does_not_speak_for_a_long_time_before_it),
        TEST(an_interval_holds_only_what_happened_in_it),
        TEST(a_slice_that_ends_during_a_poll_gives_no_percentile_beyond_the_longest),
        TEST(the_finished_fibers_that_make_room_are_the_least_and_are_counted),
        TEST(finished_fibers_that_no_summary_could_show_are_only_counted),
        TEST(the_finished_workers_that_make_room_are_counted),
        TEST(aggregator_that_are_kept_for_weeks_neither_grow_nor_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
