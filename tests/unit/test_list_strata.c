#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#undef fail

#include "runtimes/list_strata.h"

#define PICKS 64

static struct {
    uint64_t length;
    uint64_t (*kind)(uint64_t index);
} list;

static uint64_t survey(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds)
{
    (void)runtime;
    for (size_t i = 0; i < count; i++)
        kinds[i] = list.kind(first + i);
    return list.length;
}

static struct runtime runtime = {.adapter = &(const struct adapter){.survey = survey}};

static struct list_strata survey_all(uint64_t length, uint64_t (*kind)(uint64_t))
{
    struct list_strata strata = {.runtime = &runtime};

    list.length = length;
    list.kind = kind;
    while (list_strata_extend(&strata))
        continue;
    return strata;
}

/* The mean over scans of how many entries are of a kind other than 0, by `kind`. */
static uint64_t estimate(struct list_strata *strata, uint64_t (*kind)(uint64_t), int scans)
{
    uint64_t sum = 0;

    for (int scan = 0; scan < scans; scan++) {
        struct fiber_scan request;

        list_strata_plan(strata, PICKS, &request);
        assert_in_range(request.planned, 1, 2 * PICKS);
        for (uint32_t i = 0; i < request.planned; i++) {
            assert_in_range(request.picks[i].index, 0, request.next - 1);
            sum += kind(request.picks[i].index) ? request.picks[i].fibers : 0;
        }
    }
    return sum / scans;
}

static uint64_t one_in_10000(uint64_t index)
{
    return index % 10000 == 7;
}

static uint64_t one_in_three(uint64_t index)
{
    return index % 3 == 0;
}

static uint64_t alike(uint64_t index)
{
    (void)index;
    return 1;
}

static uint64_t unique_at_first(uint64_t index)
{
    return index < 1000 ? index + 1 : 0;
}

static void one_scan_counts_a_small_group_in_a_million(void **state)
{
    struct list_strata strata = survey_all(1000000, one_in_10000);

    (void)state;
    assert_int_equal(estimate(&strata, one_in_10000, 1), 100);
    assert_int_equal(estimate(&strata, alike, 1), 1000000);
    list_strata_release(&strata);
}

static void a_survey_that_is_out_of_date_causes_no_bias(void **state)
{
    struct list_strata strata = survey_all(300000, one_in_10000);

    (void)state;
    list.kind = one_in_three;
    assert_in_range(estimate(&strata, one_in_three, 1000), 95000, 105000);
    list_strata_release(&strata);
}

static void a_new_group_is_found_as_the_survey_goes_round(void **state)
{
    struct list_strata strata = survey_all(50000, alike);

    (void)state;
    list.kind = one_in_10000;
    estimate(&strata, alike, 400);
    assert_int_equal(estimate(&strata, one_in_10000, 1), 5);
    list_strata_release(&strata);
}

static void more_kinds_than_picks_or_strata_cause_no_bias(void **state)
{
    struct list_strata strata = survey_all(5000, unique_at_first);

    (void)state;
    assert_in_range(estimate(&strata, unique_at_first, 1000), 950, 1050);
    list_strata_release(&strata);
}

static void the_survey_of_an_absurd_list_is_bounded(void **state)
{
    struct list_strata strata = survey_all(UINT64_MAX, alike);

    (void)state;
    assert_in_range(estimate(&strata, alike, 1), 1000000, 10000000);
    list_strata_release(&strata);
}

static uint64_t dead_but_for_one_in_10000(uint64_t index)
{
    return one_in_10000(index) ? 77 : LIST_KIND_DEAD;
}

static void dead_entries_are_not_live(void **state)
{
    struct list_strata strata = survey_all(50000, dead_but_for_one_in_10000);

    (void)state;
    assert_int_equal(list_strata_live(&strata), 5);
    list_strata_release(&strata);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_scan_counts_a_small_group_in_a_million),
        cmocka_unit_test(a_survey_that_is_out_of_date_causes_no_bias),
        cmocka_unit_test(a_new_group_is_found_as_the_survey_goes_round),
        cmocka_unit_test(more_kinds_than_picks_or_strata_cause_no_bias),
        cmocka_unit_test(dead_entries_are_not_live),
        cmocka_unit_test(the_survey_of_an_absurd_list_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
