/*
 * Random schedules go through the BPF state machine, the reader and the aggregator, and the reports
 * are held against each schedule's own figures. FIBERPROF_SEEDS sets how many a test tries.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#undef fail
#include "capture/collect/reader.h"
#include "state_machine/schedule.h"

#define POLLS 12
#define STEPS_PER_POLL 150

#define M(name) METRIC_BIT(METRIC_##name)
#define GAPS (M(BLOCKED) | M(PREEMPTED) | M(THROTTLED))
#define PARKS                                                                                  \
    (M(PARKED_IO) | M(PARKED_TIMER) | M(PARKED_LOCK) | M(PARKED_CHANNEL) | M(PARKED_SYSCALL) | \
     M(PARKED_GC) | M(PARKED_OTHER))
#define ON_WORKER (M(CPU) | GAPS | M(SCHEDULER) | M(IDLE))
#define TIMES (ON_WORKER | PARKS | M(QUEUED))
#define COUNTS (M(SLICES) | M(GAPS) | M(PREEMPTIONS) | M(STEALS) | M(MIGRATIONS))
#define MAXIMA (M(SLICE_MAX) | M(GAP_MAX))

#define EXPECT(condition, format, ...)                                                       \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            print_error("seed %u, poll %d: " format "\n", run.seed, run.polls, __VA_ARGS__); \
            _fail(__FILE__, __LINE__);                                                       \
        }                                                                                    \
    } while (0)

/* What the governor would keep. */
static struct run {
    unsigned seed;
    int polls;
    struct target *target;
    struct adapter adapter;
    struct runtime runtime;
    struct aggregator *aggregator;
    struct reader *reader;
    struct sources sources;
    struct snapshot report;
} run;

static unsigned seeds(void)
{
    return strtoul(getenv("FIBERPROF_SEEDS") ?: "10", NULL, 10);
}

static void open_window(enum probing probing)
{
    run.target->window =
        (struct probing_window){probing, run.target->window.number + 1, .start_ns = fake.now_ns};
    run.sources.mode = probing == PROBING_EXACT ? EFFECTIVE_EXACT : EFFECTIVE_BURST;
    if (probing != PROBING_EXACT)
        return;
    run.sources.exact_end_ns = 0;
    if (run.target->settings.is_readable)
        fake_seed_fibers();
}

static void close_window(void)
{
    if (run.sources.mode == EFFECTIVE_EXACT)
        run.sources.exact_end_ns = fake.now_ns;
    run.target->window.end_ns = fake.now_ns;
    run.target->window.probing = PROBING_OFF;
}

static void start(unsigned seed, unsigned features, struct fake_sizes sizes)
{
    run = (struct run){.seed = seed, .target = fake_boot(&sizes), .runtime.adapter = &run.adapter};
    run.sources = (struct sources){
        .abilities = SHOWS_READY | SHOWS_STEALS | SHOWS_GC_PAUSES |
                     (features & WITH_MEMORY ? SHOWS_CURRENT_FIBER | SHOWS_FIBER_LIST : 0),
        .end_ns = fake.now_ns,
        .counts_all_steals = true,
        .follows_gc = true,
        .sample_period_ns = 1000000,
    };
    run.target->settings.is_readable = (features & WITH_MEMORY) != 0;
    run.target->settings.reuses_ids = (features & WITH_REUSED_IDS) != 0;
    run.target->settings.groups_change = (features & WITH_REGROUPING) != 0;
    run.target->gaps = (struct gap_tracking){.are_followed = true, .window = 1};
    run.aggregator = aggregator_new(MODE_AUTO, (struct ranking){METRIC_RUN, 0});
    run.reader = reader_new(fake_get_loader(), run.target, &run.runtime, run.aggregator);
    reader_follow_gc(run.reader, true);
    schedule_start(seed, features);
    fake_scan_threads();
    open_window(PROBING_EXACT);
    schedule_announce_workers();
}

static int64_t sum_of(const struct row *row, metric_set metrics)
{
    int64_t sum = 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        sum += metrics & METRIC_BIT(metric) && row->values[metric] > 0 ? row->values[metric] : 0;
    return sum;
}

static int64_t sum_over(const struct rows *rows, metric_set metrics)
{
    int64_t sum = 0;

    vec_each (row, &rows->shown)
        sum += sum_of(row, metrics);
    return sum;
}

static void check_signs(const struct rows *rows)
{
    vec_each (row, &rows->shown)
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            EXPECT(row->values[metric] >= UNKNOWN, "%s is negative", metric_table[metric].name);
}

/* Takes a report, and checks what must hold of any. */
static void report(enum period period)
{
    snapshot_release(&run.report);
    run.report = (struct snapshot){0};
    aggregator_snapshot(run.aggregator, period, &run.report);
    check_signs(&run.report.groups);
    check_signs(&run.report.fibers);
    check_signs(&run.report.workers);
    assert_int_equal(sum_over(&run.report.groups, TIMES), sum_of(&run.report.totals, TIMES));
}

/* Ends an interval. BPF goes on for `late_steps` before the reader gets to the records. */
static void poll_after(int late_steps)
{
    struct sources *sources = &run.sources;

    fake_scan_threads();
    sources->duration_ns = sources->gaps_ns = fake.now_ns - sources->end_ns;
    sources->probed_ns = sources->mode == EFFECTIVE_SAMPLE ? 0 : sources->duration_ns;
    run.target->settings.polled_ns = sources->end_ns = fake.now_ns;
    schedule_run(late_steps);
    reader_poll(run.reader, sources, false);
    run.polls++;
    report(PERIOD_INTERVAL);
    aggregator_next_interval(run.aggregator);
}

static void poll_now(void)
{
    poll_after(0);
}

/* Runs to the end, and takes the summary. Nothing may be left open. */
static void finish(void)
{
    schedule_finish();
    poll_now();
    schedule_run(1);
    poll_now();
    assert_int_equal(sum_of(&run.report.totals, TIMES), 0);
    assert_int_equal(sum_over(&run.report.fibers, TIMES) + sum_over(&run.report.workers, TIMES), 0);
    report(PERIOD_RUN);
}

/* Returns how many records and fibers are still taken. */
static size_t stop(void)
{
    snapshot_release(&run.report);
    reader_free(run.reader);
    aggregator_free(run.aggregator);
    return fake_shut_down();
}

/* A row that the report leaves out must have nothing to show. */
static void check_row(const char *kind, int id, const struct row *row,
                      const int64_t expected[METRIC_COUNT], metric_set metrics)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        int64_t value = row ? row->values[metric] : 0;

        if (metrics & METRIC_BIT(metric))
            EXPECT(value == expected[metric], "%s %d has %s %" PRId64 ", not %" PRId64, kind, id,
                   metric_table[metric].name, value, expected[metric]);
    }
}

static const struct row *find(const struct rows *rows, uint64_t id, const char *name)
{
    vec_each (row, &rows->shown)
        if (name ? row->name && strcmp(row->name, name) == 0 : row->id == id)
            return row;
    return NULL;
}

static void check_totals(metric_set metrics)
{
    check_row("totals", 0, &run.report.totals, truth.totals, metrics & ~M(SCHEDULER) & ~M(IDLE));
}

static void check_groups(metric_set metrics)
{
    for (int i = 0; i < SCHEDULE_GROUPS; i++)
        check_row("group", i, find(&run.report.groups, 0, (char[]){SCHEDULE_FIRST_GROUP + i, 0}),
                  truth.groups[i], metrics & ~M(SCHEDULER) & ~M(IDLE));
    check_totals(metrics);
}

static void check_workers(metric_set metrics)
{
    for (int i = 0; i < FAKE_THREADS; i++)
        check_row("worker", i, find(&run.report.workers, FAKE_FIRST_TID + i, NULL),
                  truth.workers[i], metrics & ~PARKS);
}

static void check_fibers(metric_set metrics)
{
    for (int i = 0; i < SCHEDULE_FIBERS_MAX; i++) {
        if (!truth.lives_ns[i])
            continue;

        const struct row *row = find(&run.report.fibers, i + 1, NULL);
        check_row("fiber", i + 1, row, truth.fibers[i], metrics & ~M(SCHEDULER) & ~M(IDLE));
        if ((metrics & TIMES) == TIMES)
            assert_int_equal(sum_of(row, M(RUN) | M(QUEUED) | M(PARKED)), truth.lives_ns[i]);
    }
}

static void check_all(metric_set metrics)
{
    check_fibers(metrics);
    check_groups(metrics);
    check_workers(metrics);
}

static void check_clean(void)
{
    const struct quality *quality = &run.report.quality;

    EXPECT(!quality->clamps && !quality->lost,
           "%" PRId64 " clamps of %" PRId64 " ns, %" PRId64 " lost", quality->clamps,
           quality->clamped_ns, quality->lost);
}

static void run_exactly(int late_steps)
{
    for (int poll = 0; poll < POLLS; poll++) {
        schedule_run(STEPS_PER_POLL);
        poll_after(late_steps);
    }
    finish();
}

/* The state is the schedule's features. */
static void every_figure_is_true_at_every_poll(void **state)
{
    unsigned features = (uintptr_t)*state;
    /* A slice that changes groups is as long as its parts together, in either group. */
    metric_set metrics = TIMES | COUNTS | (features & WITH_REGROUPING ? 0 : MAXIMA);

    for (unsigned seed = 0; seed < seeds(); seed++) {
        start(seed, features, (struct fake_sizes){0});
        for (int poll = 0; poll <= POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            if (poll < POLLS)
                poll_now();
            else
                finish();
            report(PERIOD_RUN);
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
        assert_int_equal(stop(), 0);
    }
}

static void a_reader_that_races_with_the_probes_loses_nothing(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start(seed, WITH_MEMORY | WITH_PAUSES, (struct fake_sizes){0});
        run_exactly(20);
        check_all(TIMES | COUNTS);
        check_clean();
        assert_int_equal(run.report.gc.pause_ns, truth.pause_ns);
        assert_int_equal(stop(), 0);
    }
}

/* One interval of a random mode, in which a window opens and closes. */
static enum probing run_window(void)
{
    enum probing probing = schedule_random(3);

    memset(&truth, 0, sizeof truth);
    run.sources.mode = EFFECTIVE_SAMPLE;
    if (probing)
        open_window(probing);
    schedule_run((int)schedule_random(5));
    fake_scan_threads();
    schedule_run(1 + (int)schedule_random(STEPS_PER_POLL));
    if (probing)
        close_window();
    poll_now();
    return probing;
}

static void start_windows(unsigned seed, unsigned features)
{
    start(seed, features, (struct fake_sizes){0});
    schedule_run(STEPS_PER_POLL);
    close_window();
    poll_now();
}

static void finish_windows(void)
{
    open_window(PROBING_EXACT);
    fake_scan_threads();
    finish();
    assert_int_equal(stop(), 0);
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
        start(seed, WITH_MISSING_EVENTS | WITH_NESTING, (struct fake_sizes){0});
        for (int poll = 0; poll < POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            poll_now();
            vec_each (row, &run.report.fibers.shown)
                assert_in_range(sum_of(row, TIMES), 0, run.report.duration_ns);
            assert_true(run.report.quality.clamped_ns >= run.report.quality.clamps);
            clamps += run.report.quality.clamps;
        }
        assert_int_equal(stop(), 0);
    }
    assert_true(clamps > 0);
}

/* Two CPUs read the clock in one order, and get to a fiber in the other. */
static void a_wait_that_ends_before_it_began_is_counted(void **state)
{
    (void)state;
    start(0, 0, (struct fake_sizes){0});
    fake_pass_time(1000);
    fake_hit(0, (struct event){1, 'a', .kind = EVENT_SPAWN, .phase = PHASE_IO}, HIT_UNDISTURBED, 0);
    fake.now_ns -= 30;
    fake_hit(1, (struct event){1, 'a', .kind = EVENT_READY}, HIT_UNDISTURBED, 0);
    fake_pass_time(530);
    poll_now();
    assert_int_equal(run.report.totals.values[METRIC_PARKED], 0);
    assert_int_equal(run.report.totals.values[METRIC_QUEUED], 500);
    assert_int_equal(run.report.quality.clamps, 1);
    assert_int_equal(run.report.quality.clamped_ns, 30);
    assert_int_equal(stop(), 0);
}

static void a_slice_is_counted_until_its_window_closed_however_late_it_is_met(void **state)
{
    (void)state;
    start(0, 0, (struct fake_sizes){0});
    fake_hit(0, (struct event){1, 'a', .kind = EVENT_RUN}, HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    close_window();
    fake_pass_time(500);
    poll_now();
    assert_int_equal(run.report.totals.values[METRIC_CPU], 1000);
    assert_int_equal(stop(), 0);
}

static void a_group_has_more_waiters_than_the_byte_of_a_phase_clock_holds(void **state)
{
    (void)state;
    start(0, 0, (struct fake_sizes){0});
    for (uint64_t id = 1; id <= 700; id++)
        fake_hit(0, (struct event){id, 'a', .kind = EVENT_SPAWN, .phase = PHASE_IO},
                 HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    poll_now();
    assert_int_equal(run.report.totals.values[METRIC_PARKED_IO], 700 * 1000);
    assert_int_equal(run.report.totals.values[METRIC_FIBERS], 700);
    stop();
}

static void fibers_with_no_row_count_in_their_groups(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start(seed, WITH_MEMORY, (struct fake_sizes){.tables[TABLE_ROWS] = 8});
        for (int poll = 0; poll < POLLS; poll++) {
            schedule_run(STEPS_PER_POLL);
            poll_now();
        }
        finish();
        check_groups(TIMES | COUNTS);
        check_workers(TIMES | COUNTS);
        check_clean();
        assert_in_range(run.report.quality.unlisted_fibers, 1, truth.spawns);
        assert_int_equal(run.report.fibers.total + run.report.quality.unlisted_fibers,
                         truth.spawns);
        assert_int_equal(stop(), 0);
    }
}

static void fibers_with_no_group_count_in_other(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start(seed, WITH_MEMORY, (struct fake_sizes){.tables[TABLE_GROUPS] = TARGETS_MAX + 3});
        run_exactly(0);
        check_fibers(TIMES | COUNTS);
        check_totals(TIMES | COUNTS);
        check_clean();
        assert_int_equal(run.report.groups.total, 3);
        assert_int_equal(find(&run.report.groups, 0, "(other)")->values[METRIC_FIBERS],
                         run.report.quality.ungrouped_fibers);
        assert_int_equal(stop(), 0);
    }
}

static void fibers_with_no_entry_keep_their_run_time_and_count_as_lost(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < seeds(); seed++) {
        start(seed, WITH_MEMORY, (struct fake_sizes){.fibers = 4});
        run_exactly(0);
        check_groups(ON_WORKER | M(GAPS) | M(STEALS) | M(PREEMPTIONS));
        check_workers(ON_WORKER);
        assert_true(run.report.quality.lost > 0);
        assert_int_equal(stop(), 0);
    }
}

static void the_events_of_a_thread_with_no_record_count_as_lost(void **state)
{
    (void)state;
    start(0, 0, (struct fake_sizes){.tables[TABLE_WORKERS] = FAKE_THREADS - 1});
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        fake_hit(thread, (struct event){1 + thread, 'a', .kind = EVENT_RUN}, HIT_UNDISTURBED, 0);
    fake_pass_time(1000);
    poll_now();
    assert_int_equal(run.report.totals.values[METRIC_CPU], 1000 * (FAKE_THREADS - 1));
    assert_int_equal(run.report.quality.lost, 2); /* it announced itself, and ran a fiber */
    assert_int_equal(stop(), 0);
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
