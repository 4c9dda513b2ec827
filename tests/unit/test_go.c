#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* cmocka and base/error.h both define this. */
#undef fail

#include <unistd.h>

#include "runtimes/go/build_info.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_is_read_from_each_form_of_version),
        cmocka_unit_test(text_that_names_no_release_is_not_a_version),
        cmocka_unit_test(wait_reasons_fall_under_the_common_keys),
        cmocka_unit_test(a_goroutine_of_a_c_thread_has_ended_once_its_call_returns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
