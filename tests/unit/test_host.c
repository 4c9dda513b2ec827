#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "capture/kernel/host.h"

/* The tests cannot run under lockdown, nor on a kernel that is too old. */
static void a_refusal_is_blamed_on_neither_lockdown_nor_the_version(void **state)
{
    struct error error;

    (void)state;
    assert_int_equal(host_fail(&error, "load", EINVAL), -1);
    assert_null(strstr(error.message, "lockdown"));
    assert_null(strstr(error.message, "or later"));
    assert_non_null(strstr(error.message, "FIBERPROF_DEBUG"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_is_blamed_on_neither_lockdown_nor_the_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
