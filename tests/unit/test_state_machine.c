/*
 * Random schedules go through the BPF state machine, the reader and the aggregator, and the reports
 * are held against each schedule's own figures. FIBERPROF_SEEDS sets how many a test tries.
 */
#include <stdlib.h>
#include <string.h>

#include "state_machine/run.h"

#define POLLS 12
#define STEPS_PER_POLL 150

static unsigned seeds(void)
{
    return strtoul(getenv("FIBERPROF_SEEDS") ?: "10", NULL, 10);
}

static void run_exactly(int late_steps)
{
    for (int poll = 0; poll < POLLS; poll++) {
        schedule_run(STEPS_PER_POLL);
        run_poll_after(late_steps);
    }
    run_finish();
}

/* The state is the schedule's features. */
static void every_figure_is_true_at_every_poll(void **state)
{
    unsigned features = (uintptr_t)*state;
    /* A slice that changes groups is as long as its parts together, in either group. */
    metric_set metrics = TIMES | COUNTS | (features & WITH_REGROUPING ? 0 : MAXIMA);

    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, features, (struct fake_sizes){0});
        for (int poll = 0; poll <= POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            if (poll < POLLS)
                run_poll();
            else
                run_finish();
            run_report(PERIOD_RUN);
            if (!(features & WITH_REUSED_IDS))
                check_fibers(metrics);
            check_groups(metrics);
            check_workers(metrics);
            check_clean();
            assert_int_equal(run.report.gc.pauses, truth.pauses);
            assert_int_equal(run.report.gc.pause_ns, truth.pause_ns);
        }
        assert_true(truth.totals[METRIC_MIGRATIONS] > 0);
        assert_int_equal(run.report.totals.values[METRIC_FIBERS], truth.spawns);
        assert_int_equal(run_stop(), 0);
    }
}

static void a_reader_that_races_with_the_probes_loses_nothing(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, WITH_MEMORY | WITH_PAUSES, (struct fake_sizes){0});
        run_exactly(20);
        check_all(TIMES | COUNTS);
        check_clean();
        assert_int_equal(run.report.gc.pause_ns, truth.pause_ns);
        assert_int_equal(run_stop(), 0);
    }
}

/* One interval of a random mode, in which a window opens and closes. */
static enum probing run_window(void)
{
    enum probing probing = schedule_random(3);

    memset(&truth, 0, sizeof truth);
    run.sources.mode = EFFECTIVE_SAMPLE;
    if (probing)
        run_open_window(probing);
    schedule_run((int)schedule_random(5));
    fake_scan_threads();
    schedule_run(1 + (int)schedule_random(STEPS_PER_POLL));
    if (probing)
        run_close_window();
    run_poll();
    return probing;
}

static void start_windows(unsigned seed, unsigned features)
{
    run_start(seed, features, (struct fake_sizes){0});
    schedule_run(STEPS_PER_POLL);
    run_close_window();
    run_poll();
}

static void finish_windows(void)
{
    run_open_window(PROBING_EXACT);
    fake_scan_threads();
    run_finish();
    assert_int_equal(run_stop(), 0);
}

static void memory_tells_what_was_under_way_when_a_window_opened(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start_windows(seed, WITH_MEMORY | WITH_REGROUPING);
        for (int window = 0; window < 2 * POLLS; window++) {
            metric_set metrics = run_window() == PROBING_EXACT ? TIMES : GAPS;

            check_fibers(metrics);
            check_groups(metrics);
            check_workers(metrics & ON_WORKER);
            check_clean();
        }
        finish_windows();
    }
}

static void with_probes_alone_a_window_counts_no_more_than_happened(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start_windows(seed, 0);
        for (int window = 0; window < 2 * POLLS; window++) {
            if (run_window() != PROBING_EXACT)
                continue;
            vec_each (row, &run.report.fibers.shown)
                for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
                    EXPECT(sum_of(row, TIMES & METRIC_BIT(metric)) <=
                               truth.fibers[row->id - 1][metric],
                           "fiber %" PRIu64 " has too much %s", row->id, metric_table[metric].name);
            check_clean();
        }
        finish_windows();
    }
}

/* The figures cannot be true then, but what is impossible in them must be cut, and counted. */
static void missing_events_show_as_clamps(void **state)
{
    int64_t clamps = 0;

    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, WITH_MISSING_EVENTS | WITH_NESTING, (struct fake_sizes){0});
        for (int poll = 0; poll < POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            run_poll();
            vec_each (row, &run.report.fibers.shown)
                assert_in_range(sum_of(row, TIMES), 0, run.report.duration_ns);
            assert_true(run.report.quality.clamped_ns >= run.report.quality.clamps);
            clamps += run.report.quality.clamps;
        }
        assert_int_equal(run_stop(), 0);
    }
    assert_true(clamps > 0);
}

/* Two CPUs read the clock in one order, and get to a fiber in the other. */
static void a_wait_that_ends_before_it_began_is_counted(void **state)
{
    (void)state;
    run_start(0, 0, (struct fake_sizes){0});
    fake_pass_time(1000);
    fake_hit(0, (struct event){1, 'a', .kind = EVENT_SPAWN, .phase = PHASE_IO}, HIT_UNDISTURBED, 0);
    fake.now_ns -= 30;
    fake_hit(1, (struct event){1, 'a', .kind = EVENT_READY}, HIT_UNDISTURBED, 0);
    fake_pass_time(530);
    run_poll();
    assert_int_equal(run.report.totals.values[METRIC_PARKED], 0);
    assert_int_equal(run.report.totals.values[METRIC_QUEUED], 500);
    assert_int_equal(run.report.quality.clamps, 1);
    assert_int_equal(run.report.quality.clamped_ns, 30);
    assert_int_equal(run_stop(), 0);
}

static void a_slice_is_counted_until_its_window_closed_however_late_it_is_met(void **state)
{
    (void)state;
    run_start(0, 0, (struct fake_sizes){0});
    fake_hit(0, (struct event){1, 'a', .kind = EVENT_RUN}, HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    run_close_window();
    fake_pass_time(500);
    run_poll();
    assert_int_equal(run.report.totals.values[METRIC_CPU], 1000);
    assert_int_equal(run_stop(), 0);
}

static void a_group_has_more_waiters_than_the_byte_of_a_phase_clock_holds(void **state)
{
    (void)state;
    run_start(0, 0, (struct fake_sizes){0});
    for (uint64_t id = 1; id <= 700; id++)
        fake_hit(0, (struct event){id, 'a', .kind = EVENT_SPAWN, .phase = PHASE_IO},
                 HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    run_poll();
    assert_int_equal(run.report.totals.values[METRIC_PARKED_IO], 700 * 1000);
    assert_int_equal(run.report.totals.values[METRIC_FIBERS], 700);
    run_stop();
}

static void fibers_with_no_row_count_in_their_groups(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, WITH_MEMORY, (struct fake_sizes){.tables[TABLE_ROWS] = 8});
        for (int poll = 0; poll < POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            run_poll();
        }
        run_finish();
        check_groups(TIMES | COUNTS);
        check_workers(TIMES | COUNTS);
        check_clean();
        assert_in_range(run.report.quality.unlisted_fibers, 1, truth.spawns);
        assert_int_equal(run.report.fibers.total + run.report.quality.unlisted_fibers,
                         truth.spawns);
        assert_int_equal(run_stop(), 0);
    }
}

static void fibers_with_no_group_count_in_other(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, WITH_MEMORY, (struct fake_sizes){.tables[TABLE_GROUPS] = TARGETS_MAX + 3});
        run_exactly(0);
        check_fibers(TIMES | COUNTS);
        check_totals(TIMES | COUNTS);
        check_clean();
        assert_int_equal(run.report.groups.total, 3);
        assert_int_equal(find_row(&run.report.groups, 0, "(other)")->values[METRIC_FIBERS],
                         run.report.quality.ungrouped_fibers);
        assert_int_equal(run_stop(), 0);
    }
}

static void fibers_with_no_entry_keep_their_run_time_and_count_as_lost(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        run_start(seed, WITH_MEMORY, (struct fake_sizes){.fibers = 4});
        run_exactly(0);
        check_groups(ON_WORKER | M(GAPS) | M(STEALS) | M(PREEMPTIONS));
        check_workers(ON_WORKER);
        assert_true(run.report.quality.lost > 0);
        assert_int_equal(run_stop(), 0);
    }
}

static void the_events_of_a_thread_with_no_record_count_as_lost(void **state)
{
    (void)state;
    run_start(0, 0, (struct fake_sizes){.tables[TABLE_WORKERS] = FAKE_THREADS - 1});
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        fake_hit(thread, (struct event){1 + thread, 'a', .kind = EVENT_RUN}, HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    run_poll();
    assert_int_equal(run.report.totals.values[METRIC_CPU], 1000 * (FAKE_THREADS - 1));
    assert_int_equal(run.report.quality.lost, 2); /* it announced itself, and ran a fiber */
    assert_int_equal(run_stop(), 0);
}

#define ALL_TOGETHER (WITH_MISSING_EVENTS - 1)
#define TRUE_WITH(features)                                         \
    {                                                               \
        "true with " #features, every_figure_is_true_at_every_poll, \
            .initial_state = (void *)(features)                     \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRUE_WITH(WITH_MEMORY),
        TRUE_WITH(WITH_EARLY_WAKES),
        TRUE_WITH(WITH_NESTING),
        TRUE_WITH(WITH_NESTING | WITH_EARLY_WAKES),
        TRUE_WITH(WITH_LATE_NAMES),
        TRUE_WITH(WITH_REGROUPING),
        TRUE_WITH(WITH_REUSED_IDS),
        TRUE_WITH(WITH_PAUSES),
        TRUE_WITH(WITH_PREEMPTED_HITS),
        TRUE_WITH(WITH_UNHOOKED_SWITCHES),
        TRUE_WITH(ALL_TOGETHER & ~WITH_MEMORY),
        TRUE_WITH(ALL_TOGETHER),
        cmocka_unit_test(a_reader_that_races_with_the_probes_loses_nothing),
        cmocka_unit_test(memory_tells_what_was_under_way_when_a_window_opened),
        cmocka_unit_test(with_probes_alone_a_window_counts_no_more_than_happened),
        cmocka_unit_test(missing_events_show_as_clamps),
        cmocka_unit_test(a_wait_that_ends_before_it_began_is_counted),
        cmocka_unit_test(a_slice_is_counted_until_its_window_closed_however_late_it_is_met),
        cmocka_unit_test(a_group_has_more_waiters_than_the_byte_of_a_phase_clock_holds),
        cmocka_unit_test(fibers_with_no_row_count_in_their_groups),
        cmocka_unit_test(fibers_with_no_group_count_in_other),
        cmocka_unit_test(fibers_with_no_entry_keep_their_run_time_and_count_as_lost),
        cmocka_unit_test(the_events_of_a_thread_with_no_record_count_as_lost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
