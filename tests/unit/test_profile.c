#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <json.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/clock.h"
#include "output/profile/profile_write.h"
#include "output/width.h"
#include "pprof.pb-c.h"

#define PERIOD_NS (2 * NS_PER_MS)
#define HOSTILE "</script><b>\"a;b\"\n\033[2J\xff"

static struct profile *profile;
static char *output;
static size_t output_size;

static int set_up(void **state)
{
    (void)state;
    profile = profile_new(PROFILE_CPU);
    profile->period_ns = PERIOD_NS;
    profile->duration_ns = NS_PER_S;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    profile_free(profile);
    free(output);
    output = NULL;
    return 0;
}

static uint32_t function(const char *name)
{
    struct profile_frame frame = {.function = name};

    return profile_add_location(profile,
                                &(struct profile_location){.frames = &frame, .frame_count = 1});
}

/* `calls` is "outer inner ...". */
static void add(struct profile_sample sample, const char *calls, int64_t count)
{
    char *words = xstrdup(calls), *rest = words;
    uint32_t stack[16], *innermost = stack + ARRAY_SIZE(stack);

    for (const char *word; (word = strsep(&rest, " ")); sample.depth++)
        *--innermost = function(word);
    sample.stack = innermost;
    sample.count = count;
    sample.weight_ns = count * PERIOD_NS;
    profile_add(profile, &sample);
    free(words);
}

#define tags(...) ((struct profile_sample){__VA_ARGS__})

static void add_server(void)
{
    add(tags(.group = "serve", .fiber = 1), "main parse parse", 30);
    add(tags(.group = "serve", .fiber = 2), "main parse parse", 10);
    add(tags(.group = "serve", .fiber = 2), "main parse", 5);
    add(tags(.group = "serve", .fiber = 2), "main encode", 35);
    add(tags(.group = NULL), "schedule parse", 20);
}

static const char *render(enum format format, size_t top)
{
    free(output);

    FILE *out = open_memstream(&output, &output_size);
    profile_write(out, profile, &(struct profile_output){.format = format, .top = top});
    fclose(out);
    return output;
}

static void assert_has(const char *part)
{
    if (!strstr(output, part))
        fail_msg("no \"%s\" in:\n%s", part, output);
}

static int64_t sum_of_counts(void)
{
    int64_t count = 0;

    for (size_t i = 0; i < profile_sample_count(profile); i++)
        count += profile_sample(profile, i).count;
    return count;
}

static void samples_with_equal_stack_and_tags_are_summed(void **state)
{
    (void)state;
    add(tags(.fiber = 1, .worker = 7), "main work", 2);
    add(tags(.fiber = 1, .worker = 7), "main work", 3);
    add(tags(.fiber = 1, .worker = 8), "main work", 1);
    assert_int_equal(profile_sample_count(profile), 2);
    assert_int_equal(profile_sample(profile, 0).count, 5);
    assert_int_equal(profile_sample(profile, 0).weight_ns, 5 * PERIOD_NS);
}

static void a_full_table_gives_up_fiber_tags_first(void **state)
{
    (void)state;
    profile->max_samples = 16;
    for (int fiber = 1; fiber <= 1000; fiber++)
        add(tags(.group = "serve", .fiber = fiber, .worker = 7), "main work", 1);
    assert_int_equal(profile_sample_count(profile), 1);
    assert_int_equal(profile_sample(profile, 0).count, 1000);
    assert_int_equal(profile_sample(profile, 0).fiber, 0);
    assert_int_equal(profile_sample(profile, 0).worker, 7);
    assert_int_equal(profile->overflowed_samples, 0);
    render(FORMAT_TEXT, 0);
    assert_has("not tagged with their fiber.");
}

static void add_distinct_stacks(int count, bool in_distinct_groups)
{
    for (int i = 0; i < count; i++) {
        char name[16];

        snprintf(name, sizeof name, "f%d", i);
        add(tags(.group = in_distinct_groups ? name : "serve"), name, 1);
    }
}

static void stacks_that_find_no_room_are_counted_and_stay_in_their_group(void **state)
{
    (void)state;
    profile->max_samples = 16;
    add_distinct_stacks(100, false);
    assert_int_equal(profile->overflowed_samples, 84);
    render(FORMAT_FOLDED, 0);
    assert_has("serve;(other) 168000000\n");
}

static void endless_names_take_bounded_memory_and_lose_no_weight(void **state)
{
    (void)state;
    profile->max_bytes = 16 << 10;
    add_distinct_stacks(5000, true);
    assert_true(profile->strings.memory_bytes + profile->locations.memory_bytes < 16 << 10);
    assert_true(profile_sample_count(profile) < 100);
    assert_int_equal(sum_of_counts(), 5000);
    assert_true(profile->overflowed_samples > 4900);
}

static void truncated_stacks_are_counted_and_kept_apart(void **state)
{
    (void)state;
    add(tags(.group = "serve", .is_truncated = true), "work", 3);
    assert_int_equal(profile->truncated_samples, 3);
    assert_string_equal(render(FORMAT_FOLDED, 0), "serve;(truncated);work 6000000\n");
}

static void folded_stacks_merge_fibers_under_their_group(void **state)
{
    (void)state;
    add_server();
    assert_string_equal(render(FORMAT_FOLDED, 0), "(no fiber);schedule;parse 40000000\n"
                                                  "serve;main;encode 70000000\n"
                                                  "serve;main;parse 10000000\n"
                                                  "serve;main;parse;parse 80000000\n");
}

static void text_counts_a_recursive_function_once(void **state)
{
    (void)state;
    add_server();
    render(FORMAT_TEXT, 0);
    assert_has("  130ms     65%   130ms     65%  parse\n");
    assert_has("  160ms     80%  main\n");
    assert_has("  160ms     80%  serve\n   90ms     45%    90ms     45%    parse\n");
}

static void text_says_what_it_leaves_out_and_marks_estimates(void **state)
{
    (void)state;
    add_server();
    profile->is_estimate = true;
    profile->lost_samples = 12;
    render(FORMAT_TEXT, 1);
    assert_has("~200ms on the CPU");
    assert_has("100 samples at 500 Hz");
    assert_has("~130ms");
    assert_has("in no figure: 12.");
    assert_has("3 more functions");
    assert_has("1 more group;");
}

static void hostile_names_keep_to_their_line_and_width(void **state)
{
    char *long_name = xasprintf("%0300d", 0);

    (void)state;
    add(tags(.group = HOSTILE), HOSTILE, 1);
    render(FORMAT_FOLDED, 0);
    assert_ptr_equal(strchr(output, '\n'), output + output_size - 1);
    assert_ptr_equal(strchr(output, ';'), strrchr(output, ';'));
    assert_null(strpbrk(output, "\033\xff"));

    add(tags(.group = long_name), long_name, 1);
    assert_null(strpbrk(render(FORMAT_TEXT, 0), "\033\xff"));
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));)
        assert_true(width_of(line) <= 100);
    free(long_name);
}

static void html_holds_hostile_names_as_data(void **state)
{
    (void)state;
    add(tags(.group = "serve"), HOSTILE, 1);

    char *start = strstr(render(FORMAT_HTML, 0), "{\"title\"");
    assert_null(strstr(output, "://"));
    *strchr(start, '<') = '\0';

    json_object *data = json_tokener_parse(start), *name, *self_ns;
    assert_int_equal(json_pointer_get(data, "/names/1/0", &name), 0);
    assert_string_equal(json_object_get_string(name),
                        "</script><b>\"a;b\"\\x0a\\x1b[2J\xef\xbf\xbd");
    assert_int_equal(json_pointer_get(data, "/nodes/6", &self_ns), 0);
    assert_int_equal(json_object_get_int64(self_ns), PERIOD_NS);
    json_object_put(data);
}

static Pprof__Profile *decode_pprof(void)
{
    static uint8_t plain[1 << 16];

    render(FORMAT_PPROF, 0);

    z_stream gzip = {.next_in = (Bytef *)output,
                     .avail_in = output_size,
                     .next_out = plain,
                     .avail_out = sizeof plain};
    inflateInit2(&gzip, MAX_WBITS + 16);
    assert_int_equal(inflate(&gzip, Z_FINISH), Z_STREAM_END);
    inflateEnd(&gzip);

    Pprof__Profile *decoded = pprof__profile__unpack(NULL, gzip.total_out, plain);
    assert_non_null(decoded);
    return decoded;
}

static const char *label_of(const Pprof__Profile *decoded, const char *key)
{
    const Pprof__Sample *sample = decoded->samples[0];

    for (size_t i = 0; i < sample->n_labels; i++)
        if (strcmp(decoded->strings[sample->labels[i]->key_text], key) == 0)
            return decoded->strings[sample->labels[i]->value_text];
    return "";
}

static void pprof_has_values_labels_inlined_frames_and_mappings(void **state)
{
    struct profile_mapping mapping = {0x1000, 0x9000, 0x400, "/bin/server", "abcd"};
    struct profile_frame frames[] = {{"inner", "a.c", 3}, {"outer", "b.c", 9}};
    struct profile_label labels[] = {{"route", "/cart"}, {"worker", "theirs"}};
    uint32_t id = profile_add_location(
        profile, &(struct profile_location){0x1234, profile_add_mapping(profile, &mapping), false,
                                            frames, 2});

    (void)state;
    profile_add(profile,
                &tags(.stack = &id, .depth = 1, .fiber = UINT64_MAX, .group = "serve", .worker = 42,
                      .labels = labels, .label_count = 2, .count = 3, .weight_ns = 77));

    Pprof__Profile *decoded = decode_pprof();
    char **strings = decoded->strings;
    assert_string_equal(strings[0], "");
    assert_string_equal(strings[decoded->quantities[1]->name_text], "cpu");
    assert_string_equal(strings[decoded->period_quantity->unit_text], "nanoseconds");
    assert_int_equal(decoded->period, PERIOD_NS);
    assert_int_equal(decoded->samples[0]->values[0], 3);
    assert_int_equal(decoded->samples[0]->values[1], 77);
    assert_string_equal(label_of(decoded, "fiber"), "18446744073709551615");
    assert_string_equal(label_of(decoded, "group"), "serve");
    assert_string_equal(label_of(decoded, "worker"), "42");
    assert_string_equal(label_of(decoded, "route"), "/cart");
    assert_string_equal(label_of(decoded, "label:worker"), "theirs");

    const Pprof__Location *location = decoded->locations[decoded->samples[0]->location_ids[0] - 1];
    assert_int_equal(location->address, 0x1234);
    assert_int_equal(location->n_frames, 2);
    assert_int_equal(location->frames[1]->line, 9);
    assert_string_equal(
        strings[decoded->functions[location->frames[0]->function_id - 1]->name_text], "inner");
    assert_string_equal(strings[decoded->mappings[location->mapping_id - 1]->build_id_text],
                        "abcd");
    assert_true(decoded->mappings[0]->has_functions && decoded->mappings[0]->has_lines);
    pprof__profile__free_unpacked(decoded, NULL);
}

static void an_empty_profile_is_valid_in_every_format(void **state)
{
    (void)state;
    profile->kind = PROFILE_PARKED;
    profile->period_ns = 0;
    assert_string_equal(render(FORMAT_FOLDED, 0), "");
    render(FORMAT_TEXT, 0);
    assert_has("from 0 samples\n");
    render(FORMAT_HTML, 0);
    assert_has("\"nodes\":[]");

    Pprof__Profile *decoded = decode_pprof();
    assert_string_equal(decoded->strings[decoded->quantities[1]->name_text], "parked");
    assert_int_equal(decoded->n_samples, 0);
    pprof__profile__free_unpacked(decoded, NULL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(samples_with_equal_stack_and_tags_are_summed),
        TEST(a_full_table_gives_up_fiber_tags_first),
        TEST(stacks_that_find_no_room_are_counted_and_stay_in_their_group),
        TEST(endless_names_take_bounded_memory_and_lose_no_weight),
        TEST(truncated_stacks_are_counted_and_kept_apart),
        TEST(folded_stacks_merge_fibers_under_their_group),
        TEST(text_counts_a_recursive_function_once),
        TEST(text_says_what_it_leaves_out_and_marks_estimates),
        TEST(hostile_names_keep_to_their_line_and_width),
        TEST(html_holds_hostile_names_as_data),
        TEST(pprof_has_values_labels_inlined_frames_and_mappings),
        TEST(an_empty_profile_is_valid_in_every_format),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
