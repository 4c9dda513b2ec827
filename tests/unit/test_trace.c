#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "trace/count.h"
#include "trace/lane.h"
#include "trace/reader.h"
#include "trace/to_profile.h"
#include "trace/writer.h"

static uint64_t seed;
static int fd;
static char path[32];
static struct error error;

static uint64_t next_random(void)
{
    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    return seed;
}

/* Of any length in digits. */
static uint64_t random_number(void)
{
    uint64_t bits = next_random();

    return bits >> next_random() % 64;
}

static void random_text(char *text, size_t size)
{
    static const char *const traps[] = {" d=5", " size=7 ", " t=1", "\"", "\\", "\n", "é", "=\""};
    char *end = text + next_random() % (size - 16);

    while (text < end) {
        if (next_random() % 4)
            *text++ = (char)(1 + next_random() % 255);
        else
            text = stpcpy(text, traps[next_random() % ARRAY_SIZE(traps)]);
    }
    *text = '\0';
}

static int set_up(void **state)
{
    (void)state;
    seed = 20260301;
    fd = memfd_create("trace", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return fd < 0;
}

static int tear_down(void **state)
{
    (void)state;
    return close(fd);
}

static void empty_file(void)
{
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
}

static void write_random_lines(bool gzip, int count, size_t text_size)
{
    struct trace_writer *writer = trace_writer_new(fd, gzip);
    char text[TRACE_TEXT_MAX];

    for (int i = 0; i < count; i++) {
        random_text(text, text_size);
        trace_begin(writer, TRACE_MALLOC, i);
        trace_text(writer, "name", text);
        trace_number(writer, "size", random_number());
        trace_finish(writer);
    }
    assert_int_equal(trace_writer_close(writer), 0);
}

/* Both readers must find just the first `count` lines that were made from `first_seed`. */
static void expect_random_lines(uint64_t first_seed, int count, size_t text_size, int skipped)
{
    struct trace_reader reader;
    struct trace_event event;
    struct trace_health health;
    struct stats stats;
    char text[TRACE_TEXT_MAX];
    unsigned __int128 total = 0;

    seed = first_seed;
    assert_int_equal(trace_reader_open(&reader, path, &error), 0);
    for (int i = 0; i < count; i++) {
        random_text(text, text_size);

        uint64_t size = random_number();
        assert_true(trace_reader_next(&reader, &event));
        assert_int_equal(event.t_ns, i);
        assert_string_equal(trace_event_text(&event, "name"), text);
        assert_int_equal(trace_event_number(&event, "size", ~size), size);
        total += size;
    }
    assert_false(trace_reader_next(&reader, &event));
    assert_int_equal(trace_reader_close(&reader, &error), count ? 0 : -1);
    assert_int_equal(trace_health_skipped(&reader.health), skipped);

    assert_int_equal(trace_count(path, STATS_BY_NOTHING, &stats, &health, &error), count ? 0 : -1);
    if (count == 0)
        return;
    assert_int_equal(stats.lines, count);
    assert_int_equal(stats.skipped_lines, skipped);
    assert_true(stats.all.rows.items[0].sums.size.total == total);
    assert_int_equal(stats.all.rows.items[0].sums.duration_ns.count, 0);
    stats_release(&stats);
}

static void any_text_and_number_comes_back_as_written(void **state)
{
    (void)state;
    for (int gzip = 0; gzip < 2; gzip++) {
        uint64_t first_seed = seed;

        empty_file();
        write_random_lines(gzip, 3000, 400);
        expect_random_lines(first_seed, 3000, 400, 0);
    }
}

static void a_file_cut_anywhere_yields_its_whole_lines(void **state)
{
    (void)state;
    for (int gzip = 0; gzip < 2; gzip++) {
        uint64_t first_seed = seed;

        empty_file();
        write_random_lines(gzip, 5, 24);
        for (off_t size = lseek(fd, 0, SEEK_END); size > 1; size--) {
            char text[4096];
            int lines = 0;

            assert_int_equal(ftruncate(fd, size), 0);
            gzFile file = gzopen(path, "r");
            int length = gzread(file, text, sizeof text);
            gzclose(file);
            for (int i = 0; i < length; i++)
                lines += text[i] == '\n';
            expect_random_lines(first_seed, lines, 24, length > 0 && text[length - 1] != '\n');
        }
    }
}

static void a_flush_delivers_finished_lines_and_keeps_the_open_one(void **state)
{
    struct trace_writer *writer = trace_writer_new(fd, true);
    const char *expected[] = {"sched.park t=1\n", "sched.park t=1\nsched.run t=2 name=\"a b\"\n"};

    (void)state;
    trace_begin(writer, TRACE_PARK, 1);
    trace_finish(writer);
    trace_begin(writer, TRACE_RUN, 2);
    for (int i = 0; i < 2; i++) {
        char text[100] = "";

        assert_int_equal(trace_writer_flush(writer), 0);
        gzFile file = gzopen(path, "r");
        gzread(file, text, sizeof text - 1);
        gzclose(file);
        assert_string_equal(text, expected[i]);
        trace_text(writer, "name", "a b");
        trace_finish(writer);
    }
    trace_writer_close(writer);
}

static void a_failed_write_is_reported(void **state)
{
    int full = open("/dev/full", O_WRONLY);
    struct trace_writer *writer = trace_writer_new(full, false);

    (void)state;
    trace_begin(writer, TRACE_PARK, 1);
    trace_finish(writer);
    assert_int_equal(trace_writer_flush(writer), -ENOSPC);
    assert_int_equal(trace_writer_close(writer), -ENOSPC);
    close(full);
}

static void samples_come_back_with_their_symbols_and_labels(void **state)
{
    static const struct profile_frame frames[] = {{"inner<a, b>", "my file.c", 7}, {"outer", 0, 0}};
    struct trace_writer *writer = trace_writer_new(fd, false);
    struct to_profile *gatherer = to_profile_new();
    struct trace_reader reader;
    struct trace_event event;

    (void)state;
    trace_begin_header(writer, &(struct trace_header){7, "app", "go", "1.26", 1772373731000000005});
    trace_finish(writer);
    trace_write_mapping(writer, 0, 9, &(struct profile_mapping){4096, 8192, 16, "/a b", "beef"});
    trace_write_location(writer, 0, 40, &(struct profile_location){5000, 9, true, frames, 2});
    trace_write_sample(writer, 10, 1,
                       &(struct profile_sample){(uint32_t[]){40, 40}, 2, false, UINT64_MAX, "g", 8,
                                                &(struct profile_label){"k=1", ""}, 1, 3, 600});
    assert_int_equal(trace_writer_close(writer), 0);
    assert_int_equal(trace_reader_open(&reader, path, &error), 0);
    while (trace_reader_next(&reader, &event))
        to_profile_add(gatherer, &event);
    assert_int_equal(trace_reader_close(&reader, &error), 0);

    struct profile *profile = to_profile_finish(gatherer);
    struct profile_sample sample = profile_sample(profile, 0);
    struct profile_location location = profile_location(profile, sample.stack[1]);
    assert_int_equal(profile->start_unix_ns, 1772373731000000015);
    assert_string_equal(profile->runtime, "go 1.26");
    assert_true(sample.fiber == UINT64_MAX && sample.worker == 8 && sample.depth == 2);
    assert_true(sample.count == 3 && sample.weight_ns == 600 && sample.label_count == 1);
    assert_string_equal(sample.labels[0].key, "k=1");
    assert_true(location.address == 5000 && location.is_kernel && location.frame_count == 2);
    assert_string_equal(location.frames[0].function, "inner<a, b>");
    assert_string_equal(location.frames[0].file, "my file.c");
    assert_string_equal(location.frames[1].function, "outer");
    assert_string_equal(profile_mapping(profile, location.mapping).path, "/a b");
    profile_free(profile);
}

static void vector_and_portable_scans_agree(void **state)
{
    static const char common[] = "0123456789=\n /:a";
    char bytes[VECTOR_WINDOW];

    (void)state;
    for (int round = 0; round < 20000; round++) {
        size_t kinds = 1 + next_random() % strlen(common);

        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = next_random() % 16 ? common[next_random() % kinds] : (char)next_random();
        assert_int_equal(vector_marks(bytes), vector_marks_portable(bytes));
        assert_int_equal(vector_word_length(bytes), vector_word_length_portable(bytes));
        assert_int_equal(vector_digit_count(bytes), vector_digit_count_portable(bytes));
    }
}

/* A line counts alone as it does after others have taught the cache of operations its head. */
static void the_cache_of_operations_changes_no_verdict(void **state)
{
    static const char *const pieces[] = {
        "gc.malloc", "gc malloc", "app.log", "app log", " t=1", " 12", " d=5",        " thread=1",
        " ",         "x",         " t=",     "=\"",     "\"",   "\r",  "\xef\xbb\xbf"};
    struct trace_health health;
    struct stats stats;
    uint64_t expected = 0;
    char line[4 * VECTOR_WINDOW];

    (void)state;
    for (int i = 0; i < 20000; i++) {
        char *end = memset(line, 0, sizeof line);

        for (int piece = 0; piece < 3; piece++) {
            size_t choice = next_random() % ARRAY_SIZE(pieces);

            /* Only the head is at stake, so nothing after it may spoil the line. */
            if (piece < 2 || (choice >= 6 && choice <= 9))
                end = stpcpy(end, pieces[choice]);
        }
        *end++ = '\n';
        expected += trace_line_head(line).form != TRACE_FORM_NONE;
        assert_int_equal(write(fd, line, end - line), end - line);
    }
    assert_in_range(expected, 100, 19000);
    assert_int_equal(trace_count(path, STATS_BY_FIBER, &stats, &health, &error), 0);
    assert_int_equal(stats.lines, expected);
    stats_release(&stats);
}

static void spans_in_any_order_come_out_nested(void **state)
{
    struct span drawn[2000];
    struct lane lane = {0};
    size_t count = 0;

    (void)state;
    for (int64_t i = 0; i < (int64_t)ARRAY_SIZE(drawn); i++) {
        int64_t start_ns = i * 20 + (int64_t)(next_random() % 400);
        struct span span = {start_ns, start_ns + (int64_t)(next_random() % (i % 9 ? 10 : 300))};

        if (i % 5 == 0)
            lane_pin(&lane, start_ns);
        if (!lane_fit(&lane, &span))
            continue;
        for (const struct span *old = drawn; old < drawn + count; old++)
            assert_true(old->end_ns <= span.start_ns || old->start_ns >= span.end_ns ||
                        old->start_ns == old->end_ns ||
                        (old->start_ns >= span.start_ns && old->end_ns <= span.end_ns));
        drawn[count++] = span;
    }
    assert_true(count > 1000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_text_and_number_comes_back_as_written),
        TEST(a_file_cut_anywhere_yields_its_whole_lines),
        TEST(a_flush_delivers_finished_lines_and_keeps_the_open_one),
        TEST(a_failed_write_is_reported),
        TEST(samples_come_back_with_their_symbols_and_labels),
        TEST(vector_and_portable_scans_agree),
        TEST(the_cache_of_operations_changes_no_verdict),
        TEST(spans_in_any_order_come_out_nested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
