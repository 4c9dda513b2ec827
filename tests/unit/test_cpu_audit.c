#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "capture/cpu/cpu_counters.h"
#include "cli/options.h"
#include "output/cpu/cpu_write.h"

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

/* perf says 3.96 CPUs and /proc 3.19. */
static const struct cpu_figures stolen = {{
    [CPU_TASK_CLOCK] = 3960 * NS_PER_MS,
    [CPU_SCHEDSTAT] = 3196 * NS_PER_MS,
    [CPU_PROC_STAT] = 3190 * NS_PER_MS,
    [CPU_TEARDOWN] = 1 * NS_PER_MS,
    [CPU_WAKEUP] = 40 * NS_PER_MS,
    [CPU_STEAL] = 700 * NS_PER_MS,
    [CPU_IRQ_EXCLUDED] = 110 * NS_PER_MS,
    [CPU_TICK_LAG] = 2 * NS_PER_MS,
    [CPU_TICK_ROUNDING] = -6 * NS_PER_MS,
    [CPU_HARDIRQ] = 90 * NS_PER_MS,
}};

static void unexplained_is_what_the_known_parts_leave(void **state)
{
    struct cpu_figures figures = stolen;

    (void)state;
    cpu_reconcile(&figures);
    assert_int_equal(figures.of[CPU_UNEXPLAINED], 7 * NS_PER_MS);
    figures.of[CPU_PROC_STAT] = figures.of[CPU_TICK_ROUNDING] = CPU_UNKNOWN;
    cpu_reconcile(&figures);
    assert_int_equal(figures.of[CPU_UNEXPLAINED], 7 * NS_PER_MS);
    figures.of[CPU_STEAL] = CPU_UNKNOWN;
    cpu_reconcile(&figures);
    assert_int_equal(figures.of[CPU_UNEXPLAINED], -693 * NS_PER_MS);
    figures.of[CPU_TASK_CLOCK] = CPU_UNKNOWN;
    cpu_reconcile(&figures);
    assert_true(figures.of[CPU_UNEXPLAINED] == CPU_UNKNOWN);
}

static void totals_include_the_threads_that_are_cut(void **state)
{
    struct cpu_audit audit = {0};

    (void)state;
    for (int tid = 1; tid <= 3; tid++) {
        struct cpu_figures figures = {
            {[CPU_ON_CPU] = tid, [CPU_SCHEDSTAT] = tid, [CPU_STEAL] = tid == 2 ? CPU_UNKNOWN : 1}};
        cpu_audit_add(&audit,
                      (struct cpu_thread){.tid = tid, .exited = tid == 2, .figures = figures});
    }
    cpu_audit_finish(&audit, 1);
    assert_int_equal(audit.threads.count, 1);
    assert_int_equal(audit.threads.items[0].tid, 3);
    assert_int_equal(audit.totals.of[CPU_ON_CPU], 6);
    assert_int_equal(audit.totals.of[CPU_EXITED], 2);
    assert_true(audit.totals.of[CPU_STEAL] == CPU_UNKNOWN);
    free(audit.threads.items);
}

static void text_names_the_largest_cause(void **state)
{
    struct cpu_audit audit = {.duration_ns = NS_PER_S, .totals = stolen};
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    (void)state;
    cpu_audit_finish(&audit, 0);
    cpu_write_text(out, &audit, false);
    fclose(out);
    assert_non_null(strstr(text, "19% less than perf,\nmostly because the hypervisor"));
    assert_null(strstr(text, "all four counters include"));
}

static void a_name_cannot_shift_the_fields_of_stat(void **state)
{
    struct cpu_stat stat =
        cpu_counters_parse_stat("7 (a) R 1 (b) S 1 7 7 0 -1 0 9 9 9 9 30 12 5 5 20 0 4 0 1", 100);

    (void)state;
    assert_string_equal(stat.name, "a) R 1 (b");
    assert_int_equal(stat.cpu_ns, 420 * NS_PER_MS);
    assert_int_equal(stat.thread_count, 4);
    assert_true(cpu_counters_parse_stat("7 (a) S 1 7", 100).cpu_ns == CPU_UNKNOWN);
    assert_true(cpu_counters_parse_stat("", 100).cpu_ns == CPU_UNKNOWN);
}

static int64_t duration_of(char **argv)
{
    struct options options;
    struct error error;

    assert_int_equal(options_parse(1, argv, &options, &error), 0);
    return options.duration_ns;
}

static void only_a_pid_has_a_default_duration(void **state)
{
    (void)state;
    assert_int_equal(duration_of((char *[]){"", "cpu", "-p1", NULL}), 5 * NS_PER_S);
    assert_int_equal(duration_of((char *[]){"", "cpu", "-p1", "-d0", NULL}), 0);
    assert_int_equal(duration_of((char *[]){"", "cpu", "--", "true", NULL}), 0);
}

static void json_escapes_what_a_terminal_would_obey(void **state)
{
    struct cpu_audit audit = {.command = "a\xc2\x9bz\x7f", .duration_ns = NS_PER_S};
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    cpu_write_json(out, &audit);
    fclose(out);
    assert_non_null(strstr(text, "\"command\":\"a\\u009bz\\u007f\""));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unexplained_is_what_the_known_parts_leave),
        cmocka_unit_test(totals_include_the_threads_that_are_cut),
        cmocka_unit_test(text_names_the_largest_cause),
        cmocka_unit_test(json_escapes_what_a_terminal_would_obey),
        cmocka_unit_test(a_name_cannot_shift_the_fields_of_stat),
        cmocka_unit_test(only_a_pid_has_a_default_duration),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
