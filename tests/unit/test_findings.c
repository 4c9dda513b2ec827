/* The rules for findings, on snapshots that are made up here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

/* base/error.h has a macro of that name. */
#undef fail

#include "base/clock.h"
#include "cli/finding_options.h"
#include "model/aggregate/input_sums.h"
#include "model/findings/findings.h"
#include "output/report/finding_words.h"
#include "output/report/findings_text.h"
#include "runtimes/runtime.h"

#define MS NS_PER_MS

static struct snapshot snapshot;
static struct thresholds thresholds;
static struct advice advice;

static struct subject *blank(struct subject *subject, const char *name)
{
    subject->name = xstrdup(name);
    subject->values[METRIC_QUEUED] = subject->values[METRIC_QUEUED_P99] = UNKNOWN;
    return subject;
}

static struct subject *add_group(const char *name)
{
    return blank(vec_push(&snapshot.inputs.groups), name);
}

static struct subject *add_worker(const char *name, int64_t run_ns)
{
    struct subject *worker = blank(vec_push(&snapshot.inputs.workers), name);

    worker->values[METRIC_RUN] = worker->values[METRIC_CPU] = run_ns;
    worker->values[METRIC_IDLE] = snapshot.duration_ns - run_ns;
    return worker;
}

static int set_up(void **state)
{
    (void)state;
    snapshot = (struct snapshot){.command = "server", .duration_ns = NS_PER_S, .gc = gc_unknown()};
    snapshot.inputs.advice = &advice;
    snapshot.inputs.known = ~(metric_set)0;
    snapshot.inputs.abilities = SHOWS_CURRENT_FIBER | SHOWS_READY;
    snapshot.quality.probed_fraction = 1;
    snapshot.totals.values[METRIC_RUN] = 1;
    snapshot.inputs.totals.values[METRIC_QUEUED] = UNKNOWN;
    thresholds = (struct thresholds){0};
    advice = (struct advice){0};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    snapshot_release(&snapshot);
    return 0;
}

static const struct finding *drawn(enum finding_kind kind)
{
    findings_evaluate(&snapshot, &thresholds);
    vec_each (finding, &snapshot.findings) {
        if (finding->kind == kind)
            return finding;
    }
    return NULL;
}

static void expect_evidence(enum finding_kind kind, const char *name, int64_t value)
{
    const struct finding *finding = drawn(kind);

    assert_non_null(finding);
    assert_int_equal((int64_t)(finding_evidence(finding, name) + 0.5), value);
}

static void expect_message(enum finding_kind kind, const char *part)
{
    char *message = finding_message(drawn(kind));

    if (!strstr(message, part))
        assert_string_equal(message, part);
    free(message);
}

static void the_users_threshold_overrules_the_adapters(void **state)
{
    (void)state;
    add_group("hog")->inputs[INPUT_HELD_MAX_NS] = 30 * MS;
    assert_false(drawn(FINDING_LONG_SLICE)->is_critical);
    advice.long_slice_ns = 50 * MS;
    assert_null(drawn(FINDING_LONG_SLICE));
    thresholds.values[FINDING_LONG_SLICE] = 3e6;
    assert_true(drawn(FINDING_LONG_SLICE)->is_critical);
}

static bool owns_collector(const char *name)
{
    return strcmp(name, "collector") == 0;
}

static void the_runtimes_own_groups_are_not_blamed(void **state)
{
    (void)state;
    add_group("collector")->inputs[INPUT_HELD_MAX_NS] = NS_PER_S;
    assert_non_null(drawn(FINDING_LONG_SLICE));
    advice.owns_group = owns_collector;
    assert_null(drawn(FINDING_LONG_SLICE));
}

static void blocking_is_judged_by_its_lower_bound(void **state)
{
    struct subject *group = add_group("reader");

    (void)state;
    group->values[METRIC_BLOCKED] = group->values[METRIC_RUN] = 60 * MS;
    assert_non_null(drawn(FINDING_BLOCKING_IN_FIBER));
    group->bounds[METRIC_BLOCKED] = (struct bounds){40 * MS, 90 * MS};
    assert_null(drawn(FINDING_BLOCKING_IN_FIBER));
    group->inputs[INPUT_BLOCK_MAX_NS] = 55 * MS;
    assert_non_null(drawn(FINDING_BLOCKING_IN_FIBER));
}

static void a_short_last_interval_proves_no_rate(void **state)
{
    struct subject *group = add_group("tiny");

    (void)state;
    group->values[METRIC_SLICES] = 200000;
    group->values[METRIC_CPU] = 200 * MS;
    add_worker("w", 200 * MS);
    expect_evidence(FINDING_TINY_SLICES, "slice_cpu_mean_ns", 1000);
    snapshot.duration_ns = 200 * MS;
    assert_null(drawn(FINDING_TINY_SLICES));
}

static void contention_names_its_culprits_in_order(void **state)
{
    struct competitors *competitors = &snapshot.inputs.competitors;

    (void)state;
    snapshot.inputs.totals.values[METRIC_CPU] = snapshot.inputs.totals.values[METRIC_PREEMPTED] =
        500 * MS;
    competitors_add(competitors, &(struct competitor){1, 7, "server", COMPETITOR_TARGET, 100 * MS});
    competitors_add(competitors, &(struct competitor){2, 9, "cc\033", COMPETITOR_OTHER, 100 * MS});
    competitors_add(competitors, &(struct competitor){3, 0, "far", COMPETITOR_OTHER, 50 * MS});
    competitors_add(competitors, &(struct competitor){2, 9, "cc\033", COMPETITOR_OTHER, 200 * MS});
    expect_evidence(FINDING_CPU_CONTENTION, "other_processes_ns", 350 * MS);
    expect_message(FINDING_CPU_CONTENTION,
                   "cc\\x1b (pid 9) for ~300ms, its own threads for ~100ms, far (outside");
    assert_null(drawn(FINDING_CPU_THROTTLED));
    snapshot.inputs.totals.values[METRIC_THROTTLED] = 250 * MS;
    expect_evidence(FINDING_CPU_THROTTLED, "throttled_pct", 20);
}

static struct subject *add_crowd(void)
{
    struct subject *group = add_group("crowd");

    add_worker("w", NS_PER_S);
    group->values[METRIC_RUN] = NS_PER_S;
    group->values[METRIC_SLICES] = 1000;
    group->values[METRIC_FIBERS] = 21;
    return group;
}

static void a_queue_delay_must_hold_at_the_bounds(void **state)
{
    struct subject *group = add_crowd();

    (void)state;
    snapshot.quality.estimated = METRIC_BIT(METRIC_CPU) | METRIC_BIT(METRIC_QUEUED);
    group->values[METRIC_QUEUED] = 20 * NS_PER_S;
    group->bounds[METRIC_QUEUED] = (struct bounds){NS_PER_S, 100 * NS_PER_S};
    assert_null(drawn(FINDING_QUEUE_DELAY));
    assert_int_equal(snapshot.quality.unjudged[FINDING_QUEUE_DELAY], UNJUDGED_MODE);
    group->bounds[METRIC_QUEUED] = (struct bounds){18 * NS_PER_S, 22 * NS_PER_S};
    expect_evidence(FINDING_QUEUE_DELAY, "wait_mean_ns", 20 * MS);
}

static void waiting_out_a_stopped_world_is_no_queue_delay(void **state)
{
    (void)state;
    add_crowd()->values[METRIC_QUEUED] = 12 * NS_PER_S;
    assert_non_null(drawn(FINDING_QUEUE_DELAY));
    snapshot.gc = (struct gc_figures){.pauses = 2, .pause_ns = 400 * MS};
    gc_bound_longest(&snapshot.gc, 200 * MS, 200 * MS);
    assert_null(drawn(FINDING_QUEUE_DELAY));
    expect_evidence(FINDING_GC_PAUSES, "paused_pct", 40);
}

static void a_longest_pause_that_is_only_bounded_is_judged_by_its_lower_bound(void **state)
{
    (void)state;
    add_crowd();
    snapshot.gc = (struct gc_figures){.pauses = 3, .pause_ns = 30 * MS};
    gc_bound_longest(&snapshot.gc, 8 * MS, 30 * MS);
    assert_int_equal(snapshot.gc.pause_max_ns, UNKNOWN);
    assert_null(drawn(FINDING_GC_PAUSES));
    assert_int_not_equal(snapshot.quality.unjudged[FINDING_GC_PAUSES], JUDGED);
    gc_bound_longest(&snapshot.gc, 12 * MS, 30 * MS);
    expect_evidence(FINDING_GC_PAUSES, "pause_max_low_ns", 12 * MS);
}

static void queueing_is_inferred_only_for_fibers_that_never_park(void **state)
{
    struct subject *group = add_crowd();

    (void)state;
    group->inputs[INPUT_FIBERS_MET] = 21;
    group->inputs[INPUT_BURST_STOPS] = group->inputs[INPUT_BURST_REQUEUES] = 500;
    expect_evidence(FINDING_QUEUE_DELAY, "wait_floor_ns", 20 * MS);
    group->inputs[INPUT_BURST_REQUEUES] = 480;
    assert_null(drawn(FINDING_QUEUE_DELAY));
}

static void reported_queue_lengths_give_a_delay_and_an_imbalance(void **state)
{
    struct subject *worker = add_worker("busy", NS_PER_S);

    (void)state;
    snapshot.inputs.known &= ~METRIC_BIT(METRIC_QUEUED);
    worker->values[METRIC_SLICES] = 10000;
    worker->inputs[INPUT_QUEUE_REPORTS] = 20;
    worker->inputs[INPUT_QUEUE_LENGTHS] = 6000;
    expect_evidence(FINDING_QUEUE_DELAY, "wait_mean_ns", 30 * MS);
    assert_null(drawn(FINDING_IMBALANCE));
    add_worker("idle", 0);
    assert_string_equal(drawn(FINDING_IMBALANCE)->subject, "busy");
    snapshot.inputs.workers.items[0].inputs[INPUT_QUEUE_LENGTHS] = 0;
    assert_null(drawn(FINDING_IMBALANCE));
}

static void a_spin_costs_the_parks_it_avoids_and_its_length_for_the_rest(void **state)
{
    int64_t *inputs = add_worker("w", 100 * MS)->inputs;

    (void)state;
    inputs[INPUT_WAKEUPS] = 10000;
    inputs[INPUT_PARKS + 2] = 9000;
    inputs[INPUT_PARK_NS + 2] = 135 * MS;
    inputs[INPUT_PARKS + PARK_BUCKETS - 1] = 1000;
    inputs[INPUT_PARK_NS + PARK_BUCKETS - 1] = 700 * MS;
    /* 9000 of 15 us, and 1000 of 20 us. */
    expect_message(
        FINDING_PARK_CHURN,
        "Spinning 20us before parking would avoid 90% of parks, for about 16% of a core.");
}

static bool grows(int64_t (*fibers_at)(int64_t second), int64_t seconds)
{
    struct input_sums input_sums = {.advice = &advice};

    for (int64_t second = 0; second < seconds; second++)
        input_sums_add_fiber_count(&input_sums, second * NS_PER_S, fibers_at(second));
    input_sums_snapshot(&input_sums, PERIOD_RUN, &snapshot.inputs);
    return drawn(FINDING_FIBER_GROWTH) != NULL;
}

static int64_t slow_leak(int64_t second)
{
    return 100 + second + (second % 7 == 3 ? 3000 : 0);
}

static int64_t start_up(int64_t second)
{
    return second < 3 ? second * 4000 : 12000;
}

static int64_t waves(int64_t second)
{
    return second % 5 * 4000;
}

static void only_a_rising_floor_is_growth(void **state)
{
    (void)state;
    assert_true(grows(slow_leak, 3600));
    assert_false(grows(slow_leak, 60));
    assert_false(grows(start_up, 10));
    assert_false(grows(waves, 60));
}

static enum unjudged why(enum finding_kind kind)
{
    findings_evaluate(&snapshot, &thresholds);
    return snapshot.quality.unjudged[kind];
}

static void waits_with_no_count_of_slices_are_unjudged_unless_timed(void **state)
{
    struct subject *group = add_crowd();

    (void)state;
    group->values[METRIC_QUEUED] = NS_PER_S;
    assert_int_equal(why(FINDING_QUEUE_DELAY), JUDGED);
    group->values[METRIC_SLICES] = UNKNOWN;
    assert_int_equal(why(FINDING_QUEUE_DELAY), UNJUDGED_MODE);
    group->values[METRIC_QUEUED] = MS;
    assert_int_equal(why(FINDING_QUEUE_DELAY), JUDGED);

    group->values[METRIC_QUEUED] = 20 * NS_PER_S;
    group->timed_waits = 900;
    group->timed_waits_ns = 18e9;
    expect_evidence(FINDING_QUEUE_DELAY, "wait_mean_ns", 20 * MS);
}

static void what_our_slowdown_can_explain_is_unjudged(void **state)
{
    struct subject *group = add_group("hog");

    (void)state;
    snapshot.inputs.totals.values[METRIC_CPU] = snapshot.inputs.totals.values[METRIC_PREEMPTED] =
        NS_PER_S;
    group->inputs[INPUT_SLOWED_HELD_MAX_NS] = 30 * MS;
    group->inputs[INPUT_BLOCK_MAX_NS] = 100 * MS;
    snapshot.inputs.slowed_ns = NS_PER_S / 2;
    assert_int_equal(why(FINDING_CPU_CONTENTION), UNJUDGED_SLOWED);
    assert_int_equal(why(FINDING_LONG_SLICE), UNJUDGED_SLOWED);
    assert_int_equal(why(FINDING_BLOCKING_IN_FIBER), UNJUDGED_SLOWED);
    assert_int_equal(why(FINDING_CPU_THROTTLED), JUDGED);
    assert_int_equal(snapshot.findings.count, 0);

    group->inputs[INPUT_SLOWED_HELD_MAX_NS] = group->inputs[INPUT_BLOCK_MAX_NS] = NS_PER_S;
    assert_non_null(drawn(FINDING_LONG_SLICE));
    assert_non_null(drawn(FINDING_BLOCKING_IN_FIBER));
    assert_null(drawn(FINDING_CPU_CONTENTION));
    snapshot.inputs.slowed_ns = NS_PER_S / 20;
    assert_non_null(drawn(FINDING_CPU_CONTENTION));
}

static void an_idle_worker_beside_an_unknown_queue_is_unjudged(void **state)
{
    (void)state;
    add_worker("busy", NS_PER_S);
    assert_int_equal(why(FINDING_IMBALANCE), JUDGED);
    add_worker("idle", 0);
    assert_int_equal(why(FINDING_IMBALANCE), UNJUDGED_MODE);
    snapshot.inputs.workers.items[0].values[METRIC_QUEUED] = 0;
    assert_int_equal(why(FINDING_IMBALANCE), JUDGED);
}

static void a_kind_that_was_raised_was_judged(void **state)
{
    (void)state;
    snapshot.quality.effective_mode = EFFECTIVE_BURST;
    snapshot.inputs.abilities = 0;
    assert_int_equal(why(FINDING_BLOCKING_IN_FIBER), UNJUDGED_MODE);
    add_group("reader")->inputs[INPUT_BLOCK_MAX_NS] = NS_PER_S;
    assert_int_equal(why(FINDING_BLOCKING_IN_FIBER), JUDGED);
}

static void growth_is_judged_only_if_most_of_the_run_was_counted(void **state)
{
    (void)state;
    assert_false(grows(waves, 10));
    assert_int_equal(why(FINDING_FIBER_GROWTH), UNJUDGED_RUNTIME);
    snapshot.inputs.abilities = SHOWS_SPAWNS;
    snapshot.quality.effective_mode = EFFECTIVE_MIXED;
    snapshot.duration_ns = 10 * NS_PER_S;
    assert_int_equal(why(FINDING_FIBER_GROWTH), JUDGED);
    snapshot.duration_ns = 60 * NS_PER_S;
    assert_int_equal(why(FINDING_FIBER_GROWTH), UNJUDGED_MODE);
}

static void text_fits_its_columns_and_escapes_names(void **state)
{
    char name[300], *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    memset(name, '\033', sizeof name - 1);
    name[sizeof name - 1] = 0;
    for (int i = 0; i < 5; i++) {
        struct subject *group = add_group(name);
        group->location = xstrdup(name);
        group->inputs[INPUT_BLOCK_MAX_NS] = NS_PER_S;
    }
    findings_evaluate(&snapshot, &thresholds);
    findings_text_write(out, &snapshot, false);
    fclose(out);
    assert_null(strchr(text, '\033'));
    assert_non_null(strstr(text, "And 2 more"));
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        size_t columns = 0;
        for (; *line; line++)
            columns += (*line & 0xc0) != 0x80;
        assert_in_range(columns, 0, 100);
    }
    free(text);
}

static void a_threshold_takes_only_the_unit_of_its_kind(void **state)
{
    static const char *const bad[] = {
        "long_slice",       "long_slice=",     "long_slice=5",  "long_slice=5%",
        "long_slice=0ms",   "imbalance=5ms",   "imbalance=101", "fiber_growth=5/s",
        "fiber_growth=1.5", "park_churn=-3/s", "longslice=5ms", "=5ms",
    };
    struct options options = {0};
    struct error error;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(finding_options_set_threshold(&options, bad[i], &error), -1);
    assert_int_equal(finding_options_set_threshold(&options, "long_slice=1.5ms", &error), 0);
    assert_int_equal(finding_options_set_threshold(&options, "imbalance=25%", &error), 0);
    assert_int_equal(finding_options_set_threshold(&options, "park_churn=70/s", &error), 0);
    assert_true(options.thresholds.values[FINDING_LONG_SLICE] == 1.5e6);
    assert_true(options.thresholds.values[FINDING_IMBALANCE] == 0.25);
    assert_true(options.thresholds.values[FINDING_PARK_CHURN] == 70);

    assert_int_equal(finding_options_set_fail_on(&options, "imbalance,gc_pauses", &error), 0);
    assert_int_equal(options.fail_on, 1U << FINDING_IMBALANCE | 1U << FINDING_GC_PAUSES);
    assert_int_equal(finding_options_set_fail_on(&options, "imbalance,", &error), -1);
    assert_int_equal(finding_options_set_fail_on(&options, "gc_pause", &error), -1);
    assert_non_null(strstr(error.message, "did you mean gc_pauses?"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_users_threshold_overrules_the_adapters),
        TEST(the_runtimes_own_groups_are_not_blamed),
        TEST(blocking_is_judged_by_its_lower_bound),
        TEST(a_short_last_interval_proves_no_rate),
        TEST(contention_names_its_culprits_in_order),
        TEST(a_queue_delay_must_hold_at_the_bounds),
        TEST(waiting_out_a_stopped_world_is_no_queue_delay),
        TEST(a_longest_pause_that_is_only_bounded_is_judged_by_its_lower_bound),
        TEST(queueing_is_inferred_only_for_fibers_that_never_park),
        TEST(reported_queue_lengths_give_a_delay_and_an_imbalance),
        TEST(a_spin_costs_the_parks_it_avoids_and_its_length_for_the_rest),
        TEST(only_a_rising_floor_is_growth),
        TEST(waits_with_no_count_of_slices_are_unjudged_unless_timed),
        TEST(what_our_slowdown_can_explain_is_unjudged),
        TEST(an_idle_worker_beside_an_unknown_queue_is_unjudged),
        TEST(a_kind_that_was_raised_was_judged),
        TEST(growth_is_judged_only_if_most_of_the_run_was_counted),
        TEST(text_fits_its_columns_and_escapes_names),
        TEST(a_threshold_takes_only_the_unit_of_its_kind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
