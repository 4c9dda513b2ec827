#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "capture/budget/duty_cycle.h"

#define BUDGET 0.01
#define WINDOWS 2000

static void a_second_holds_at_most_its_share_and_one_window(void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    struct token_bucket token_bucket = {0};
    struct duty_cycle duty_cycle = {.bucket = &token_bucket, .share = {0.25, 0.5}};
    int64_t opened_ns[WINDOWS], cost_ns[WINDOWS], time_ns = 0;

    (void)state;
    for (int window = 0; window < WINDOWS; window++) {
        int64_t before_ns = 0;

        for (int earlier = 0; earlier < window; earlier++)
            before_ns += time_ns - opened_ns[earlier] < NS_PER_S ? cost_ns[earlier] : 0;
        assert_in_range(before_ns, 0, 2500 * NS_PER_US);

        opened_ns[window] = time_ns;
        cost_ns[window] = (int64_t)(erand48(seed) * 2 * NS_PER_MS);
        token_bucket.total_ns += cost_ns[window];
        time_ns += duty_cycle_pause_ns(duty_cycle_pay(&duty_cycle, BUDGET, 0));
    }
}

static void pauses_do_not_keep_step_with_periodic_work(void **state)
{
    const int64_t earnings_ns[] = {0, 500 * NS_PER_MS};

    (void)state;
    for (int i = 0; i < 2; i++) {
        uint32_t phases = 0;

        for (int window = 0; window < WINDOWS; window++)
            phases |= 1U << (duty_cycle_pause_ns(earnings_ns[i]) / (5 * NS_PER_MS) % 10);
        assert_int_equal(phases, (1U << 10) - 1);
    }
}

static void what_a_constant_duty_overspent_is_paid_for_in_full(void **state)
{
    const int64_t overspent_ns = 80 * NS_PER_MS;
    struct token_bucket token_bucket = {0};
    struct duty_cycle duty_cycle = {.bucket = &token_bucket, .share = {0.25, 0.5}};

    (void)state;
    duty_cycle_go_constant(&duty_cycle, BUDGET, 0);
    token_bucket.total_ns = token_bucket.depth_ns / token_bucket.ns_per_token + overspent_ns;
    token_bucket.due_ns += token_bucket.total_ns * token_bucket.ns_per_token;
    duty_cycle_fall_back(&duty_cycle, 0);

    assert_in_range(duty_cycle_pay(&duty_cycle, BUDGET, 0), 31 * NS_PER_S, 33 * NS_PER_S);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_holds_at_most_its_share_and_one_window),
        cmocka_unit_test(pauses_do_not_keep_step_with_periodic_work),
        cmocka_unit_test(what_a_constant_duty_overspent_is_paid_for_in_full),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
