#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* cmocka and base/error.h both define this. */
#undef fail

#include <unistd.h>

#include "runtimes/go/build_info.h"
#include "runtimes/go/counters.h"
#include "runtimes/go/globals.h"
#include "runtimes/runtime.h"

static void assert_version(const char *text, const char *expected, int minor)
{
    struct go_version version;

    assert_true(go_version_parse(text, &version));
    assert_string_equal(version.text, expected);
    assert_int_equal(version.minor, minor);
}

static void a_release_is_read_from_each_form_of_version(void **state)
{
    (void)state;
    assert_version("go1.26.3", "1.26.3", 26);
    assert_version("go1.18", "1.18", 18);
    assert_version("go1.24rc1", "1.24rc1", 24);
    assert_version("go1.22.1 X:boringcrypto", "1.22.1", 22);
    assert_version("devel go1.25-8a1f2c3 Tue Mar 4", "1.25", 25);
    assert_version("go1.28-devel_8a1f2c3 Tue Mar 4", "1.28", 28);
    assert_version("go1.21.0\033[2J", "1.21.0", 21);
}

static void text_that_names_no_release_is_not_a_version(void **state)
{
    struct go_version version;

    (void)state;
    assert_false(go_version_parse("unknown", &version));
    assert_false(go_version_parse("go1.", &version));
    assert_false(go_version_parse("go1.-20", &version));
    assert_false(go_version_parse("go1.4294967316", &version));
}

static void wait_reasons_fall_under_the_common_keys(void **state)
{
    (void)state;
    assert_int_equal(go_wait_phase("IO wait"), PHASE_IO);
    assert_int_equal(go_wait_phase("sleep"), PHASE_TIMER);
    assert_int_equal(go_wait_phase("chan receive (nil chan)"), PHASE_CHANNEL);
    assert_int_equal(go_wait_phase("select (no cases)"), PHASE_CHANNEL);
    assert_int_equal(go_wait_phase("semacquire"), PHASE_LOCK);
    assert_int_equal(go_wait_phase("sync.WaitGroup.Wait"), PHASE_LOCK);
    assert_int_equal(go_wait_phase("GC worker (idle)"), PHASE_GC);
    assert_int_equal(go_wait_phase("preempted"), PHASE_GC);
    assert_int_equal(go_wait_phase("synctest.Wait"), PHASE_OTHER);
    assert_int_equal(go_wait_phase("coroutine"), PHASE_OTHER);
}

/* In runtime2.go, _Gwaiting is 4, _Gdead 6, and from Go 1.26 _Gdeadextra 11. */
static void a_goroutine_of_a_c_thread_has_ended_once_its_call_returns(void **state)
{
    static struct runtime runtime = {.config.go = {.g_goid = 0, .g_atomicstatus = 8}};
    static const uint64_t waiting[] = {7, 4}, dead[] = {7, 6}, dead_extra[] = {7, 11};
    struct error error;
    enum phase phase;

    (void)state;
    runtime.process = process_open(getpid(), &error);
    assert_true(go_adapter.read_phase(&runtime, 7, (uintptr_t)waiting, &phase));
    assert_int_equal(phase, PHASE_OTHER);
    assert_true(go_adapter.read_phase(&runtime, 7, (uintptr_t)dead, &phase));
    assert_int_equal(phase, PHASE_NONE);
    assert_true(go_adapter.read_phase(&runtime, 7, (uintptr_t)dead_extra, &phase));
    assert_int_equal(phase, PHASE_NONE);
    process_close(runtime.process);
}

/* The variables of a runtime from 1.20 to 1.25, with one P. */
static struct {
    uint64_t time_to_run[160], goidgen, allgs[2], allp[2], p;
    uint32_t syscalltick;
} fake;

static struct scheduler_counters read_fake(struct go_counters *own)
{
    struct go_config config = {.allgs = (uintptr_t)fake.allgs, .allp = (uintptr_t)fake.allp};
    struct scheduler_counters counters = {0};
    struct error error;
    struct process *process = process_open(getpid(), &error);

    fake.p = (uintptr_t)&fake.syscalltick;
    fake.allp[0] = (uintptr_t)&fake.p;
    fake.allp[1] = 1;
    own->sched = (struct go_sched){.time_to_run = (uintptr_t)fake.time_to_run,
                                   .form = {160, 4, 64},
                                   .goidgen = (uintptr_t)&fake.goidgen};
    go_counters_read(own, process, &config, &counters);
    process_close(process);
    return counters;
}

static void timed_waits_keep_their_length_and_zeros_are_left_out(void **state)
{
    struct go_counters own = {0};
    double sum = 0;

    (void)state;
    assert_false(read_fake(&own).has_waits);
    fake.time_to_run[0] += 500;
    fake.time_to_run[13] += 100; /* /sched/latencies gives it as 1,280 to 1,536 ns */

    struct scheduler_counters counters = read_fake(&own);
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum += counters.waits[i];
    assert_true(counters.has_waits && sum == 100);
    assert_true(counters.waits[histogram_bucket(1280)] == 50);
    assert_true(counters.waits[histogram_bucket(1535)] == 50);
    assert_int_equal(counters.slices, 800);
}

static void slices_are_not_counted_among_many_system_calls(void **state)
{
    struct go_counters own = {0};

    (void)state;
    read_fake(&own);
    fake.time_to_run[13] += 100;
    fake.syscalltick += 400;
    assert_int_equal(read_fake(&own).slice_step, 0);
    fake.time_to_run[13] += 100;
    assert_int_equal(read_fake(&own).slice_step, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_is_read_from_each_form_of_version),
        cmocka_unit_test(text_that_names_no_release_is_not_a_version),
        cmocka_unit_test(wait_reasons_fall_under_the_common_keys),
        cmocka_unit_test(a_goroutine_of_a_c_thread_has_ended_once_its_call_returns),
        cmocka_unit_test(timed_waits_keep_their_length_and_zeros_are_left_out),
        cmocka_unit_test(slices_are_not_counted_among_many_system_calls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
