#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "output/prometheus/prometheus.h"

#define ALL (~(metric_set)0)
#define RUN_LINE "fiberprof_run_seconds_total{pid=\"1\",group=\"g\"} "
#define STEALS_LINE "fiberprof_steals_total{pid=\"1\",group=\"g\"} "

static struct counters counters;
static char *text;

static int begin(void **state)
{
    (void)state;
    counters = (struct counters){.groups_max = 2};
    text = NULL;
    return 0;
}

static int end(void **state)
{
    (void)state;
    counters_release(&counters);
    free(text);
    return 0;
}

/* One second, in which a group and a worker each ran for `run_ns`. */
static void add_second(int64_t run_ns, int64_t steals, uint64_t tid)
{
    struct snapshot interval = {.duration_ns = NS_PER_S, .gc = gc_unknown()};
    metric_set known = steals == UNKNOWN ? ALL & ~METRIC_BIT(METRIC_STEALS) : ALL;
    struct deltas deltas = {.known = {known, known, known, known}};
    struct delta delta = {.id = tid, .values = {[METRIC_RUN] = run_ns, [METRIC_STEALS] = steals}};

    *vec_push(&deltas.rows[ROW_WORKER]) = delta;
    delta.name = xstrdup("g");
    *vec_push(&deltas.rows[ROW_GROUP]) = delta;
    counters_add(&counters, &interval, &deltas);
    deltas_release(&deltas);
}

static bool shows(const char *line)
{
    size_t size;

    free(text);
    FILE *out = open_memstream(&text, &size);
    prometheus_write(out, &(struct prometheus_target){"pid=\"1\"", "go", "", &counters}, 1);
    fclose(out);
    return strstr(text, line) != NULL;
}

static void what_is_not_measured_has_no_series_and_comes_back_no_lower(void **state)
{
    (void)state;
    add_second(1, UNKNOWN, 7);
    assert_true(shows(RUN_LINE "0.000000001\n"));
    assert_false(shows(STEALS_LINE));
    add_second(NS_PER_S / 2 - 1, 4, 7);
    assert_true(shows(RUN_LINE "0.5\n"));
    assert_true(shows("fiberprof_estimated{pid=\"1\",metric=\"steals\"} 0\n"));

    for (int i = 0; i <= COUNTERS_NULL_INTERVALS; i++)
        add_second(0, UNKNOWN, 7);
    assert_false(shows(STEALS_LINE));
    add_second(0, 1, 7);
    assert_true(shows(STEALS_LINE "5\n"));
    assert_true(shows("fiberprof_estimated{pid=\"1\",metric=\"steals\"} 1\n"));
}

static void weeks_of_a_million_fibers_and_passing_workers_fit(void **state)
{
    (void)state;
    for (int i = 1; i <= 1000; i++)
        add_second(NS_PER_S * 1000000 * 3600, 0, i);
    assert_true(shows(RUN_LINE "3600000000000\n"));
    assert_in_range(counters.rows[ROW_WORKER].count, 1, COUNTERS_WORKERS_MAX);
    assert_true(shows("worker=\"1000\""));
    assert_false(shows("worker=\"1\""));
}

/* One second, in which groups "a", "b" and "c" ran for these times, each with one lasting fiber. */
static void add_groups(int64_t a_ms, int64_t b_ms, int64_t c_ms)
{
    struct snapshot interval = {.duration_ns = NS_PER_S, .gc = gc_unknown()};
    struct deltas deltas = {.known = {ALL, ALL, ALL, ALL}};
    const int64_t run_ms[] = {a_ms, b_ms, c_ms};

    for (int i = 0; i < 3; i++)
        *vec_push(&deltas.rows[ROW_GROUP]) =
            (struct delta){.name = xasprintf("%c", 'a' + i),
                           .fibers_seen = 1,
                           .fibers_live = 1,
                           .values = {[METRIC_RUN] = run_ms[i] * NS_PER_MS}};
    counters_add(&counters, &interval, &deltas);
    deltas_release(&deltas);
}

#define RUN_OF(group) "fiberprof_run_seconds_total{pid=\"1\",group=\"" group "\"} "

static void a_group_that_makes_room_comes_back_no_lower(void **state)
{
    (void)state;
    add_groups(900, 100, 0);
    add_groups(900, 0, 150);
    assert_true(shows(RUN_OF("b") "0.1\n"));
    assert_false(shows(RUN_OF("c")));

    add_groups(900, 20, 500);
    assert_true(shows(RUN_OF("c") "0.5\n"));
    assert_true(shows(RUN_OF("(other)") "0.17\n"));
    assert_false(shows("group=\"b\""));

    add_groups(900, 2000, 0);
    assert_true(shows(RUN_OF("a") "3.6\n"));
    assert_true(shows(RUN_OF("b") "2.1\n"));
    assert_true(shows(RUN_OF("(other)") "0.17\n"));
    assert_true(shows("fiberprof_ungrouped_fibers_total{pid=\"1\"} 2\n"));
}

static void a_busy_day_is_forgotten_within_minutes(void **state)
{
    (void)state;
    for (int i = 0; i < 86400; i++)
        add_groups(1000, 1000, 0);
    for (int i = 0; i < 180; i++)
        add_groups(1000, 0, 100);
    assert_true(shows(RUN_OF("c")));
}

static void a_worker_that_turns_busy_late_gets_series_of_its_own(void **state)
{
    struct snapshot interval = {.duration_ns = NS_PER_S, .gc = gc_unknown()};
    struct deltas deltas = {.known = {ALL, ALL, ALL, ALL}};

    (void)state;
    for (uint64_t tid = 1; tid <= 200; tid++)
        vec_push(&deltas.rows[ROW_WORKER])->id = tid;
    counters_add(&counters, &interval, &deltas);
    assert_false(shows("worker=\"200\""));
    deltas.rows[ROW_WORKER].items[199].values[METRIC_RUN] = NS_PER_S;
    counters_add(&counters, &interval, &deltas);
    assert_true(shows("fiberprof_worker_run_seconds_total{pid=\"1\",worker=\"200\"} 1\n"));
    deltas_release(&deltas);
}

static void an_ended_worker_goes_after_a_minute(void **state)
{
    struct snapshot interval = {.duration_ns = NS_PER_S, .gc = gc_unknown()};
    struct aggregator *aggregator = aggregator_new(MODE_EXACT, (struct ranking){.key = METRIC_RUN});
    struct entry *worker = aggregator_add_worker(aggregator, 7);

    (void)state;
    entry_add(worker, (int64_t[METRIC_COUNT]){[METRIC_RUN] = NS_PER_MS});
    worker->is_closed = true;
    for (int second = 0; second < 62; second++) {
        struct deltas deltas = {0};

        assert_int_equal(counters.rows[ROW_WORKER].count, second >= 1 && second <= 60);
        deltas_take(&deltas, aggregator);
        counters_add(&counters, &interval, &deltas);
        deltas_release(&deltas);
        aggregator_next_interval(aggregator);
    }
    aggregator_free(aggregator);
}

static void marking_time_comes_back_no_lower(void **state)
{
    const int64_t marks_ns[] = {2 * NS_PER_S, UNKNOWN, NS_PER_S};
    struct snapshot interval = {.duration_ns = NS_PER_S, .gc = {.cycles = 1, .pauses = 2}};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(marks_ns); i++) {
        interval.gc.mark_ns = interval.gc.sweep_ns = marks_ns[i];
        counters_add(&counters, &interval, &(struct deltas){0});
        assert_int_equal(shows("fiberprof_gc_mark_seconds_total{"), marks_ns[i] != UNKNOWN);
    }
    assert_true(shows("fiberprof_gc_mark_seconds_total{pid=\"1\"} 3\n"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_is_not_measured_has_no_series_and_comes_back_no_lower),
        TEST(weeks_of_a_million_fibers_and_passing_workers_fit),
        TEST(a_group_that_makes_room_comes_back_no_lower),
        TEST(a_busy_day_is_forgotten_within_minutes),
        TEST(marking_time_comes_back_no_lower),
        TEST(an_ended_worker_goes_after_a_minute),
        TEST(a_worker_that_turns_busy_late_gets_series_of_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
