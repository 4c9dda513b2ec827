#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <json.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/clock.h"
#include "output/report/report.h"

#define ROWS_SHOWN 4

#define assert_has(text, part) assert_non_null(strstr(text, part))
#define assert_lacks(text, part) assert_null(strstr(text, part))

static struct row groups[ROWS_SHOWN], fibers[ROWS_SHOWN], workers[ROWS_SHOWN];
static struct snapshot snapshot;
static struct report_options options;
static char *output;
static json_object *parsed;

static int set_up(void **state)
{
    (void)state;
    struct row row = {.id = 17, .name = "main.worker", .state = FIBER_PARKED};

    row.values[METRIC_FIBERS] = 3;
    row.values[METRIC_RUN] = 500 * NS_PER_MS;
    row.values[METRIC_SLICES] = 5000;
    row.values[METRIC_QUEUED] = 350 * NS_PER_MS;
    row.values[METRIC_STEALS] = UNKNOWN;
    groups[0] = fibers[0] = workers[0] = row;
    snapshot = (struct snapshot){
        .pid = 4121,
        .command = "server",
        .runtime = "usdt",
        .start_unix_ns = INT64_C(1772373731250000000), /* date -u -d 2026-03-01T14:02:11 +%s */
        .duration_ns = 2 * NS_PER_S,
        .quality = {.sample_hz = UNKNOWN, .overhead_pct = 0.7},
        .totals = row,
        .groups = {{groups, 1, ROWS_SHOWN}, 1},
        .fibers = {{fibers, 1, ROWS_SHOWN}, 1},
        .workers = {{workers, 1, ROWS_SHOWN}, 1},
    };
    options = (struct report_options){.sort = METRIC_RUN};
    return 0;
}

static void render_times(enum format format, int times)
{
    size_t size;

    free(output);
    FILE *out = open_memstream(&output, &size);
    options.format = format;
    struct report report = {out, options, false};
    while (times--)
        report_write(&report, &snapshot);
    assert_int_equal(fclose(out), 0);
}

static void render(enum format format)
{
    render_times(format, 1);
}

static void render_and_parse_json(void)
{
    json_tokener *tokener = json_tokener_new();

    render(FORMAT_JSON);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object_put(parsed);
    parsed = json_tokener_parse_ex(tokener, output, -1);
    json_tokener_free(tokener);
    assert_non_null(parsed);
    assert_string_equal(strchr(output, '\n'), "\n");
}

static json_object *json_value(const char *pointer)
{
    json_object *value = NULL;

    assert_int_equal(json_pointer_get(parsed, pointer, &value), 0);
    return value;
}

static const char *json_at(const char *pointer)
{
    return json_object_to_json_string_ext(json_value(pointer), JSON_C_TO_STRING_PLAIN);
}

/* Text with each run of spaces made one, so that tests do not depend on the padding. */
static void render_squeezed(void)
{
    render(FORMAT_TEXT);

    char *to = output;
    for (const char *from = output; *from; from++) {
        if (from[0] != ' ' || from[1] != ' ')
            *to++ = *from;
    }
    *to = '\0';
}

static void json_has_the_public_fields(void **state)
{
    (void)state;
    fibers[0].id = UINT64_MAX;
    snapshot.groups.total = 31;
    render_and_parse_json();
    assert_string_equal(json_at("/schema"), "1");
    assert_string_equal(json_at("/type"), "\"interval\"");
    assert_string_equal(json_at("/start"), "\"2026-03-01T14:02:11.250Z\"");
    assert_string_equal(json_at("/quality/overhead_pct"), "0.7");
    assert_string_equal(json_at("/totals/run_ns"), "500000000");
    assert_string_equal(json_at("/groups/0/fibers"), "3");
    assert_string_equal(json_at("/groups_total"), "31");
    assert_string_equal(json_at("/fibers/0/id"), "\"18446744073709551615\"");
    assert_string_equal(json_at("/fibers/0/state"), "\"parked\"");
    assert_string_equal(json_at("/workers/0/tid"), "17");
    assert_string_equal(json_at("/workers/0/idle_ns"), "0");
    assert_string_equal(json_at("/findings"), "[]");
}

static void json_gives_null_for_what_is_unknown(void **state)
{
    (void)state;
    groups[0].name = NULL;
    groups[0].values[METRIC_PARKED_GC] = UNKNOWN;
    for (enum metric metric = METRIC_PARKED_IO; metric <= METRIC_PARKED_OTHER; metric++)
        fibers[0].values[metric] = UNKNOWN;
    render_and_parse_json();
    assert_has(output, "\"runtime_version\":null");
    assert_has(output, "\"sample_hz\":null");
    assert_has(json_at("/groups/0"), "\"name\":null");
    assert_has(json_at("/groups/0"), "\"steals\":null");
    assert_has(json_at("/fibers/0"), "\"parked_by\":null");
    assert_string_equal(json_at("/groups/0/parked_by"),
                        "{\"io\":0,\"timer\":0,\"lock\":0,\"channel\":0,\"syscall\":0,"
                        "\"gc\":null,\"other\":0}");
}

static void estimates_are_named_in_every_format(void **state)
{
    (void)state;
    snapshot.quality.estimated =
        METRIC_BIT(METRIC_SLICES) | METRIC_BIT(METRIC_PARKED_IO) | METRIC_BIT(METRIC_PARKED_GC);
    render_and_parse_json();
    assert_string_equal(json_at("/quality/estimated"), "[\"slices\",\"parked_by\"]");
    render(FORMAT_CSV);
    assert_has(output, ",slices parked_by\n");
}

static void text_marks_only_the_figures_whose_bounds_are_wide(void **state)
{
    (void)state;
    snapshot.quality.effective_mode = EFFECTIVE_BURST;
    groups[0].bounds[METRIC_SLICES] = (struct bounds){4600, 5400};
    render_squeezed();
    assert_has(output, "(burst), sampled");
    assert_has(output, "main.worker 3 500ms 25% 0 0 0 2.5k 0 70us -\n");

    groups[0].bounds[METRIC_SLICES] = (struct bounds){4400, 5700};
    render_squeezed();
    assert_has(output, "main.worker 3 500ms 25% 0 0 0 ~2.5k 0 ~70us -\n");
    render_and_parse_json();
    assert_string_equal(json_at("/groups/0/bounds"), "{\"slices\":[4400,5700]}");
}

static void json_escapes_what_steers_a_terminal_and_loses_nothing(void **state)
{
    (void)state;
    groups[0].name = "a\033[2J\xc2\x9b\x7f\"\\\n\xe2\x80\xa8z";
    render_and_parse_json();
    assert_string_equal(json_object_get_string(json_value("/groups/0/name")), groups[0].name);
    assert_has(output, "\\u001b[2J\\u009b\\u007f");
}

static void csv_has_one_header_and_empty_cells_for_null(void **state)
{
    (void)state;
    options.by = BY_FIBER;
    render_times(FORMAT_CSV, 2);
    assert_ptr_equal(strstr(output, "type,start,duration_ns,pid,id,name,run_ns,"), output);
    assert_lacks(output + 1, "type,");
    assert_has(output, "\ninterval,2026-03-01T14:02:11.250Z,2000000000,4121,17,\"main.worker\",5");
    assert_has(output, ",preemptions,steals,migrations,delay_caused_ns,estimated\n");
    assert_has(output, ",0,,0,0,\n");
}

static void csv_names_are_no_formulas(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"=1+1", ",\"'=1+1\","},   {"  @SUM(A1)", ",\"'  @SUM(A1)\","},
        {"-2", ",\"'-2\","},       {"+\"x\",y", ",\"'+\"\"x\"\",y\","},
        {"\t=1", ",\"\\x09=1\","}, {"\uff1d1", ",\"'\uff1d1\","},
        {"a=b", ",\"a=b\","},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        groups[0].name = cases[i][0];
        render(FORMAT_CSV);
        assert_has(output, cases[i][1]);
    }
}

static void text_shows_shares_rates_and_means(void **state)
{
    (void)state;
    render_squeezed();
    assert_has(output, "server pid 4121 usdt ");
    assert_has(output, " +2.00s auto (exact) cost 0.7%\n");
    assert_has(output, "\nmain.worker 3 500ms 25% 0 0 0 2.5k 0 70us -\n");
    assert_has(output, "\ntotal 3 500ms ");
    assert_lacks(output, "WORKER");
}

static void a_summary_shows_groups_fibers_and_workers(void **state)
{
    (void)state;
    snapshot.is_summary = true;
    workers[0].values[METRIC_IDLE] = NS_PER_S;
    workers[1] = workers[0];
    snapshot.workers.total = snapshot.workers.shown.count = 2;
    render_squeezed();
    assert_has(output, "\nGROUP ");
    assert_has(output, "\n17 main.worker parked 500ms ");
    assert_has(output, "\n17 main.worker 25% 0 50% ");
    assert_has(output, "\ntotal 25% 0 100% ");
}

static void text_shows_the_column_that_it_is_sorted_by(void **state)
{
    (void)state;
    for (options.by = BY_GROUP; options.by <= BY_WORKER; options.by++) {
        for (options.sort = 0; options.sort < METRIC_COUNT; options.sort++) {
            enum metric_kind kind = metric_table[options.sort].kind;
            bool is_count = kind == KIND_COUNT || kind == KIND_LEVEL;

            if (!(metric_table[options.sort].scope & snapshot_scope(options.by)))
                continue;
            struct row row = snapshot.totals;
            row.name = "a.name.so.long.that.columns.must.make.room.for.it";
            row.id = UINT64_MAX;
            row.values[options.sort] = is_count ? 864 : 864 * NS_PER_MS;
            groups[0] = fibers[0] = workers[0] = row;
            render(FORMAT_TEXT);
            assert_true(is_count ? strstr(output, " 864") || strstr(output, " 432")
                                 : strstr(output, " 864ms") || strstr(output, " 43%"));
        }
    }
}

static void text_says_what_is_missing(void **state)
{
    (void)state;
    snapshot.groups.total = 8;
    snapshot.quality.lost = 12;
    snapshot.quality.unlisted_fibers = 1;
    snapshot.quality.unlisted_workers = 3;
    snapshot.quality.ungrouped_fibers = 5;
    render(FORMAT_TEXT);
    assert_has(output, "7 more groups");
    assert_has(output, "12 events lost");
    assert_has(output, "3 finished workers left out");
    assert_has(output, "1 fiber counted by group only");
    assert_has(output, "5 fibers counted under (other)");
}

static void an_idle_period_is_a_sentence(void **state)
{
    (void)state;
    snapshot.totals = (struct row){0};
    render(FORMAT_TEXT);
    assert_string_equal(strchr(output, '\n'), "\nNo fiber ran.\n");
}

static void colour_comes_only_when_asked_for(void **state)
{
    (void)state;
    render(FORMAT_TEXT);
    assert_lacks(output, "\033");
    options.color = true;
    render(FORMAT_TEXT);
    assert_has(output, "\033[1m");
    render(FORMAT_CSV);
    assert_lacks(output, "\033");
}

/* xorshift64, so that every run tries the same cases. */
static uint64_t random_below(uint64_t bound)
{
    static uint64_t seed = 0x9e3779b97f4a7c15;

    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    return seed % bound;
}

static int64_t extreme_value(void)
{
    static const int64_t edges[] = {UNKNOWN, 0, 1, 999, 999999, 9999, INT64_MAX};

    if (random_below(3) == 0)
        return edges[random_below(ARRAY_SIZE(edges))];
    return (int64_t)(random_below(INT64_MAX) >> random_below(63));
}

static const char *hostile_name(char name[256])
{
    static const char *const parts[] = {
        "\"",     "\\",     ",",          "\n",           "\r", "\t", "\033[31m", "\xc2\x9b",
        "\x7f",   "\xff",   "\xe2\x80",   "\xed\xa0\x80", "=",  " ",  "\u65e5",   "\u0301",
        "\u2028", "\u200f", "\U0001f600", "%s%n",         "/",  ".",  "main",     "worker-17",
    };
    char *end = name;

    *end = '\0';
    for (uint64_t count = random_below(24); count > 0; count--)
        end = stpcpy(end, parts[random_below(ARRAY_SIZE(parts))]);
    return random_below(10) ? name : NULL;
}

static void make_hostile_row(struct row *row, char name[256])
{
    row->id = random_below(UINT64_MAX) >> random_below(64);
    row->name = hostile_name(name);
    row->state = random_below(FIBER_DONE + 1);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        row->values[metric] = extreme_value();
}

static void make_hostile_snapshot(void)
{
    static char names[ROWS_SHOWN + 3][256];
    static const double costs[] = {-1, 0, 0.7, 1e300, NAN, INFINITY};
    size_t count = random_below(ROWS_SHOWN + 1);

    for (size_t i = 0; i < count; i++) {
        make_hostile_row(&groups[i], names[i]);
        fibers[i] = workers[i] = groups[i];
    }
    snapshot.groups.shown.count = snapshot.fibers.shown.count = count;
    snapshot.workers.total = snapshot.workers.shown.count = count;
    snapshot.groups.total = snapshot.fibers.total = count + (size_t)(extreme_value() + 1ULL);
    make_hostile_row(&snapshot.totals, names[ROWS_SHOWN]);
    snapshot.command = hostile_name(names[ROWS_SHOWN + 1]);
    snapshot.runtime_version = hostile_name(names[ROWS_SHOWN + 2]);
    snapshot.is_summary = random_below(2);
    snapshot.pid = INT32_MAX >> random_below(31);
    snapshot.duration_ns = extreme_value() & INT64_MAX;
    snapshot.quality = (struct quality){
        .mode = random_below(MODE_SAMPLE + 1),
        .effective_mode = random_below(EFFECTIVE_MIXED + 1),
        .overhead_pct = costs[random_below(ARRAY_SIZE(costs))],
        .lost = extreme_value(),
        .unlisted_fibers = extreme_value(),
        .unlisted_workers = extreme_value(),
        .ungrouped_fibers = extreme_value(),
        .estimated = random_below(METRIC_BIT(METRIC_COUNT)),
    };
    snapshot.quality.rough = snapshot.quality.estimated;
    options.by = random_below(BY_WORKER + 1);
    options.sort = random_below(METRIC_COUNT);
}

/* The C library judges: the output decodes as UTF-8, and all of it prints. Returns the number of
 * lines that are exactly `columns` wide; none may be wider. */
static size_t check_lines(int columns)
{
    size_t length = mbstowcs(NULL, output, 0);
    size_t full_lines = 0;
    int width = 0;

    assert_int_not_equal(length, (size_t)-1);
    wchar_t *wide = xcalloc(length + 1, sizeof *wide);
    mbstowcs(wide, output, length);
    for (const wchar_t *c = wide; *c; c++) {
        if (*c == L'\n') {
            full_lines += width == columns;
            width = 0;
            continue;
        }
        assert_true(wcwidth(*c) >= 0 && *c != 0x200f);
        width += wcwidth(*c);
        assert_in_range(width, 0, columns);
    }
    free(wide);
    return full_lines;
}

static void check_csv_shape(size_t rows)
{
    size_t header_commas = 0, commas = 0, lines = 0;
    bool is_quoted = false;

    for (const char *c = output; *c; c++) {
        if (*c == '"' && !is_quoted && c[-1] == ',')
            assert_int_not_equal(c[1 + strspn(c + 1, " ")], '=');
        is_quoted ^= *c == '"';
        commas += *c == ',' && !is_quoted;
        if (*c != '\n')
            continue;
        if (lines++ == 0)
            header_commas = commas;
        assert_false(is_quoted);
        assert_int_equal(commas, header_commas);
        commas = 0;
    }
    assert_int_equal(lines, 1 + rows);
}

static void hostile_names_and_extreme_values_break_no_format(void **state)
{
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int round = 0; round < 500; round++) {
        make_hostile_snapshot();
        size_t rows = snapshot.groups.shown.count;

        render_and_parse_json();
        check_lines(INT32_MAX);
        assert_int_equal(json_object_array_length(json_value("/fibers")), rows);

        render(FORMAT_CSV);
        check_lines(INT32_MAX);
        check_csv_shape(rows);

        /* Aligned columns end in the same place: the headings, the rows, the total. */
        render(FORMAT_TEXT);
        size_t full_lines = check_lines(100);
        if (strstr(output, "\ntotal "))
            assert_true(full_lines >= rows + 2);
    }
}

int main(void)
{
#define TEST(test) cmocka_unit_test_setup(test, set_up)
    const struct CMUnitTest tests[] = {
        TEST(json_has_the_public_fields),
        TEST(json_gives_null_for_what_is_unknown),
        TEST(estimates_are_named_in_every_format),
        TEST(text_marks_only_the_figures_whose_bounds_are_wide),
        TEST(json_escapes_what_steers_a_terminal_and_loses_nothing),
        TEST(csv_has_one_header_and_empty_cells_for_null),
        TEST(csv_names_are_no_formulas),
        TEST(text_shows_shares_rates_and_means),
        TEST(a_summary_shows_groups_fibers_and_workers),
        TEST(text_shows_the_column_that_it_is_sorted_by),
        TEST(text_says_what_is_missing),
        TEST(an_idle_period_is_a_sentence),
        TEST(colour_comes_only_when_asked_for),
        TEST(hostile_names_and_extreme_values_break_no_format),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
