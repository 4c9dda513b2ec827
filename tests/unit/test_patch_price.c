#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "capture/kernel/patch_price.h"

static int64_t cost_us(struct patch_price *price, size_t sites, int64_t took_us)
{
    return patch_cost_ns(price, sites, took_us * NS_PER_US) / NS_PER_US;
}

static void usual_patches_cost_twice_their_time(void **state)
{
    const int64_t took_us[] = {40, 480, 110, 130, 500, 9000, 15000, 7000, 16000};
    struct patch_price price = {0};

    (void)state;
    for (int i = 0; i < 9; i++)
        assert_int_equal(cost_us(&price, i < 5 ? 3 : 3000, took_us[i]), 2 * took_us[i]);
}

static void a_paused_cpu_is_not_our_cost(void **state)
{
    struct patch_price price = {0};

    (void)state;
    cost_us(&price, 5, 400);
    assert_in_range(cost_us(&price, 3, 7600), 800, 2000);
    assert_int_equal(cost_us(&price, 3, 400), 800);
}

static void a_rise_that_lasts_is_paid_from_the_second_time(void **state)
{
    struct patch_price price = {0};

    (void)state;
    cost_us(&price, 3, 400);
    cost_us(&price, 3, 7600);
    assert_int_equal(cost_us(&price, 3, 7600), 15200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_patches_cost_twice_their_time),
        cmocka_unit_test(a_paused_cpu_is_not_our_cost),
        cmocka_unit_test(a_rise_that_lasts_is_paid_from_the_second_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
