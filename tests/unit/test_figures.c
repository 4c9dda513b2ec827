#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "output/units.h"
#include "output/width.h"

#define assert_figure(call, expected)               \
    do {                                            \
        struct figure actual = (call);              \
        assert_string_equal(actual.text, expected); \
    } while (0)

static void rounding_up_moves_to_the_next_unit(void **state)
{
    (void)state;
    assert_figure(units_duration(999), "999ns");
    assert_figure(units_duration(999700), "1.0ms");
    assert_figure(units_duration(9970000), "10ms");
    assert_figure(units_duration(1.25e9), "1.25s");
    assert_figure(units_duration(1800e9), "30m");
    assert_figure(units_count(9999), "9999");
    assert_figure(units_count(999999), "1.0M");
    assert_figure(units_rate(999.6), "1.0k");
    assert_figure(units_percent(1.4), "140%");
}

static void a_little_is_not_shown_as_nothing(void **state)
{
    (void)state;
    assert_figure(units_rate(0), "0");
    assert_figure(units_rate(0.01), "<0.1");
    assert_figure(units_percent(0.0001), "<0.1%");
}

static void no_figure_exceeds_five_characters(void **state)
{
    (void)state;
    for (int step = -1000; step < 7000; step++) {
        double value = pow(1.01, step);
        struct figure figures[] = {units_duration(value), units_count(value), units_rate(value),
                                   units_percent(value)};

        for (size_t i = 0; i < 4; i++)
            assert_in_range(strlen(figures[i].text), 1, 5);
    }
}

static void assert_fits_as(const char *name, int columns, const char *expected)
{
    char *fitted = width_fit(name, columns);

    assert_string_equal(fitted, expected);
    free(fitted);
}

static void wide_and_combining_characters_are_measured(void **state)
{
    (void)state;
    assert_int_equal(width_of("\u65e5\u672c"), 4);
    assert_int_equal(width_of("e\u0301"), 1);
    assert_fits_as("\u65e5\u672c\u8a9e\u65e5\u672c", 6, "\u65e5\u2026\u672c");
    assert_fits_as("a.bbe\u0301cd", 3, "\u2026cd");
}

static void shortening_keeps_the_telling_part(void **state)
{
    (void)state;
    assert_fits_as("net/http.(*conn).serve", 22, "net/http.(*conn).serve");
    assert_fits_as("example.org/app/storage.(*Cache).evict", 27, "\u2026/storage.(*Cache).evict");
    assert_fits_as("connection handler number 17", 15, "connect\u2026mber 17");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_up_moves_to_the_next_unit),
        cmocka_unit_test(a_little_is_not_shown_as_nothing),
        cmocka_unit_test(no_figure_exceeds_five_characters),
        cmocka_unit_test(wide_and_combining_characters_are_measured),
        cmocka_unit_test(shortening_keeps_the_telling_part),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
