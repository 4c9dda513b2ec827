#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "bpf/abi/fiber.h"
#include "model/estimate/reading.h"
#include "model/report/distribution.h"
#include "model/report/metric.h"

/* Long enough for the times to wrap when they are shifted into a phase clock. */
#define UPTIME_NS (INT64_C(3000) * 86400 * NS_PER_S)

static unsigned short seed[3] = {1, 2, 3};

static int64_t below(int64_t limit)
{
    return (int64_t)(erand48(seed) * (double)limit);
}

static void stay(struct group *group, enum phase phase, int64_t time_ns, int sign)
{
    uint64_t old = group->account.phase_clocks[phase];

    group->account.phase_clocks[phase] += PHASE_CLOCK_ENTER(time_ns) * sign;
    if ((old ^ group->account.phase_clocks[phase]) & STAYS_STEP)
        group->open_stays[phase] += sign * STAYS_STEP;
}

static struct reading take(struct group *group, struct read_cursor *cursor, int64_t time_ns,
                           int64_t waits_end_ns)
{
    struct reading reading;

    reading_take(&reading, &group->account, group->open_stays, cursor,
                 (struct read_time){time_ns, waits_end_ns});
    return reading;
}

static void readings_equal_the_time_that_random_stays_lasted(void **state)
{
    struct group group = {0};
    struct read_cursor cursor = {0};
    int64_t time_ns = UPTIME_NS, open = 0;

    (void)state;
    for (int poll = 0; poll < 200; poll++) {
        int64_t expected_ns = 0;

        for (int event = 0; event < 500; event++) {
            int sign = open == 0 || below(10) < (poll < 100 ? 7 : 3) ? 1 : -1;
            int64_t step_ns = below(NS_PER_MS);

            stay(&group, PHASE_IO, time_ns, sign);
            open += sign;
            expected_ns += open * step_ns;
            time_ns += step_ns;
        }
        /* The hint is written apart from the phase clock, and may lag. */
        int lag = (int)below(100) - 50;
        group.open_stays[PHASE_IO] += lag;
        struct reading reading = take(&group, &cursor, time_ns, 0);
        group.open_stays[PHASE_IO] -= lag;
        assert_int_equal(reading.ns[PHASE_IO], expected_ns);
        assert_int_equal(reading.open_stays, open);
    }
}

static void waits_end_with_the_probes_and_gaps_go_on(void **state)
{
    struct group group = {0};
    struct read_cursor cursor = {0};

    (void)state;
    for (int fiber = 0; fiber < 1000; fiber++)
        stay(&group, PHASE_QUEUED, UPTIME_NS, 1);
    stay(&group, PHASE_BLOCKED, UPTIME_NS, 1);

    struct reading first = take(&group, &cursor, UPTIME_NS + 50, UPTIME_NS + 20);
    struct reading second = take(&group, &cursor, UPTIME_NS + 80, 0);
    assert_int_equal(first.ns[PHASE_QUEUED], 1000 * 20);
    assert_int_equal(second.ns[PHASE_QUEUED], 0);
    assert_int_equal(first.ns[PHASE_BLOCKED] + second.ns[PHASE_BLOCKED], 80);
}

static void what_happened_after_a_poll_began_is_kept_for_the_next(void **state)
{
    struct group group = {0};
    struct read_cursor cursor = {0};

    (void)state;
    stay(&group, PHASE_CPU, UPTIME_NS, 1);
    stay(&group, PHASE_CPU, UPTIME_NS + 105, -1);
    stay(&group, PHASE_IO, UPTIME_NS + 105, 1);

    struct reading first = take(&group, &cursor, UPTIME_NS + 100, 0);
    reading_limit(&first, &cursor, ~0U, 100);
    struct reading second = take(&group, &cursor, UPTIME_NS + 200, 0);
    assert_int_equal(first.ns[PHASE_CPU], 100);
    assert_int_equal(first.ns[PHASE_IO], 0);
    assert_int_equal(second.ns[PHASE_CPU], 5);
    assert_int_equal(second.ns[PHASE_IO], 95);
}

static void any_duration_comes_back_from_its_bucket_within_7_percent(void **state)
{
    (void)state;
    for (int64_t ns = 128; ns < 250 * NS_PER_S; ns += 1 + below(ns / 20))
        assert_in_range(histogram_middle_ns(histogram_bucket(ns)), ns - ns * 7 / 100,
                        ns + ns * 7 / 100);
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readings_equal_the_time_that_random_stays_lasted),
        cmocka_unit_test(waits_end_with_the_probes_and_gaps_go_on),
        cmocka_unit_test(what_happened_after_a_poll_began_is_kept_for_the_next),
        cmocka_unit_test(any_duration_comes_back_from_its_bucket_within_7_percent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
