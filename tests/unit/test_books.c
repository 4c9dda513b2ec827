#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "model/books.h"

#define ALL (~(metric_set)0)

static struct books *books;
static struct snapshot snapshot;

static int open_books(void **state)
{
    (void)state;
    books = books_new(MODE_AUTO, (struct ranking){METRIC_RUN, 3});
    snapshot = (struct snapshot){0};
    return 0;
}

static int close_books(void **state)
{
    (void)state;
    snapshot_release(&snapshot);
    books_free(books);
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
    books_end_stretch(books, &(struct stretch){.duration_ns = duration_ms * NS_PER_MS,
                                               .mode = mode,
                                               .known = {known, known, known, known}});
}

static void take(enum period period)
{
    snapshot_release(&snapshot);
    snapshot = (struct snapshot){0};
    books_snapshot(books, period, &snapshot);
}

static void
a_metric_that_was_measured_for_most_of_a_period_is_an_estimate_and_else_null(void **state)
{
    metric_set without_waits = ALL & ~METRIC_BIT(METRIC_QUEUED);

    (void)state;
    add(books_group(books, "a"), 10, 1, 700);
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

static void slices_are_null_where_much_of_the_time_had_none_counted(void **state)
{
    struct entry *mostly_counted = books_add_fiber(books, 1),
                 *uncounted = books_add_fiber(books, 2);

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

static void an_interval_holds_only_what_happened_in_it(void **state)
{
    (void)state;
    add(books_group(books, "early"), 10, 1, 0);
    end(EFFECTIVE_EXACT, 1000, ALL);
    books_next_interval(books);
    add(books_group(books, NULL), 20, 2, 0);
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
    const int count = 3 * BOOKS_CLOSED_MAX;

    (void)state;
    for (int id = 1; id <= count; id++) {
        struct entry *fiber = books_add_fiber(books, id);

        add(fiber, id == 5 ? 1000 : 1, 1, 0);
        fiber->is_closed = true;
        if (id % 1024 == 0)
            end(EFFECTIVE_EXACT, 1, ALL);
    }
    take(PERIOD_RUN);
    assert_int_equal(snapshot.fibers.shown.count, 3);
    assert_int_equal(snapshot.fibers.shown.items[0].id, 5);
    assert_in_range(snapshot.fibers.total, 1, BOOKS_CLOSED_MAX);
    assert_int_equal(snapshot.fibers.total + snapshot.quality.unlisted_fibers, count);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_books, close_books)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_metric_that_was_measured_for_most_of_a_period_is_an_estimate_and_else_null),
        TEST(slices_are_null_where_much_of_the_time_had_none_counted),
        TEST(an_interval_holds_only_what_happened_in_it),
        TEST(the_finished_fibers_that_make_room_are_the_least_and_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
