#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "serve/address.h"
#include "serve/bounds.h"
#include "serve/gate.h"
#include "serve/message.h"
#include "serve/rate_limit.h"
#include "serve/selection.h"

#define STREAM "{\"type\":\"sample_scopes\",\"pid\":4121,\"hz\":1000}"

/* From a buffer with nothing after it, so that the sanitizer sees any read beyond. */
static bool parse(const char *bytes, size_t size, struct message *message, struct refusal *refusal)
{
    char *exact = xcalloc(size ?: 1, 1);
    bool is_valid = message_parse(memcpy(exact, bytes, size), size, message, refusal);

    free(exact);
    return is_valid;
}

static void a_message_is_read_or_its_fault_is_named(void **state)
{
    static const char *const faults[][2] = {
        {"", "one JSON object"},
        {"[]", "one JSON object"},
        {"{\"type\":\"scope\"}{}", "one JSON object"},
        {"{\"type\":[[[[[[1]]]]]]}", "one JSON object"},
        {"{}", "type must be"},
        {"{\"type\":\"scope\\u0000\"}", "type must be"},
        {"{\"type\":\"scope\",\"pid\":\"1\"}", "pid must be"},
        {"{\"type\":\"scope\",\"pid\":null}", "pid must be"},
        {"{\"type\":\"scope\",\"pid\":4294967297}", "pid must be"},
        {"{\"type\":\"scope\",\"hz\":1}", "a key is unknown"},
        {"{\"type\":\"sample_scopes\"}", "hz must be"},
        {"{\"type\":\"sample_scopes\",\"hz\":-1}", "hz must be"},
        {"{\"type\":\"sample_scopes\",\"hz\":1.5}", "hz must be"},
    };
    static const char spaced[] = " {\"type\": \"scope\"}\n";
    struct message message;
    struct refusal refusal;

    (void)state;
    assert_true(parse(STREAM, strlen(STREAM), &message, &refusal));
    assert_memory_equal(&message, (&(struct message){MESSAGE_SAMPLE_SCOPES, 4121, 1000}),
                        sizeof message);
    assert_true(parse(spaced, strlen(spaced), &message, &refusal));
    assert_memory_equal(&message, (&(struct message){MESSAGE_SCOPE, 0, 0}), sizeof message);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        assert_false(parse(faults[i][0], strlen(faults[i][0]), &message, &refusal));
        assert_non_null(strstr(refusal.reason, faults[i][1]));
    }
}

static void a_damaged_message_is_refused_or_within_the_limits(void **state)
{
    static const char likely[] = "0123456789-e.\"\\{}[],: ";
    unsigned seed = 1, valid = 0;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char bytes[] = STREAM;
        size_t size = round % 4 ? strlen(STREAM) : rand_r(&seed) % sizeof bytes;
        struct message message;
        struct refusal refusal = {0};

        for (int i = 0; i <= round % 3; i++)
            bytes[rand_r(&seed) % sizeof bytes] =
                (char)(round % 2 ? likely[rand_r(&seed) % sizeof likely] : rand_r(&seed));
        if (parse(bytes, size, &message, &refusal)) {
            valid++;
            assert_true(message.pid >= 0);
            assert_in_range(message.rate_hz, 0, SERVE_SCOPE_HZ_MAX);
        } else {
            assert_int_equal(refusal.code, HTTP_BAD_REQUEST);
        }
    }
    assert_in_range(valid, 1, 10000);
}

static void only_addresses_and_vouched_names_are_our_hosts(void **state)
{
    static const struct {
        const char *host;
        bool is_ours;
    } cases[] = {
        {"127.0.0.1:9747", true},
        {"192.0.2.1", true},
        {"[::1]:1", true},
        {"LOCALHOST", true},
        {"prof.test:443", true},
        {"", false},
        {":80", false},
        {"[", false},
        {"[::1", false},
        {"[::1]x", false},
        {"[localhost]", false},
        {"localhost:", false},
        {"localhost:1@a.test", false},
        {"127.0.0.1.a.test", false},
        {"a.prof.test", false},
        {"localhost,a.test", false},
    };
    struct gate gate = {.hosts = {{"prof.test"}, 1}};
    struct request request = {.path = "/metrics"};
    struct refusal refusal;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        snprintf(request.host, sizeof request.host, "%s", cases[i].host);
        assert_int_equal(gate_admits(&gate, &request, &refusal), cases[i].is_ours);
    }
}

static void an_address_is_loopback_only_if_it_surely_is(void **state)
{
    static const char *const loopback[] = {"127.0.0.1:1", "127.9.9.9:0", "localhost:80",
                                           "[::1]:65535"};
    static const char *const open[] = {":1", "0.0.0.0:1", "[::]:1", "192.0.2.127:1",
                                       "[::ffff:192.0.2.1]:1"};
    static const char *const bad[] = {
        "",       "80",   "127.0.0.1", "127.0.0.1:65536", "127.0.0.1:-1",
        "::1:80", "[:80", "a.test:80", "127.1:80"};
    union address address;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(loopback); i++)
        assert_true(address_parse(loopback[i], &address) && address_is_loopback(&address));
    for (size_t i = 0; i < ARRAY_SIZE(open); i++)
        assert_true(address_parse(open[i], &address) && !address_is_loopback(&address));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(address_parse(bad[i], &address));
}

static void a_name_matches_whole_and_a_cgroup_by_folders(void **state)
{
    static const char v2[] = "0::/system.slice/app.service/web\n";
    static const char v1[] =
        "3:cpu,cpuacct:/docker/a\n2:memory:/other\n1:name=systemd:/unit\n0::/\n";

    (void)state;
    assert_true(selection_matches_name("api", "api", ""));
    assert_true(selection_matches_name("a-very-long-program", "a-very-long-pro",
                                       "/bin/a-very-long-program -x /y"));
    assert_true(
        selection_matches_name("*java *shop.jar*", "java", "/bin/java -jar /srv/shop.jar 1"));
    assert_false(selection_matches_name("api", "rapid", "rapid /srv/api"));

    assert_true(selection_matches_cgroup("/", v2));
    assert_true(selection_matches_cgroup("/sys/fs/cgroup", v2));
    assert_true(selection_matches_cgroup("/system.slice/app.service/", v2));
    assert_true(selection_matches_cgroup("/sys/fs/cgroup/system.slice", v2));
    assert_false(selection_matches_cgroup("/system.slice/app", v2));
    assert_false(selection_matches_cgroup("/app.service", v2));
    assert_false(selection_matches_cgroup("/", ""));
    assert_true(selection_matches_cgroup("/docker", v1));
    assert_true(selection_matches_cgroup("/sys/fs/cgroup/cpu,cpuacct/docker", v1));
    assert_true(selection_matches_cgroup("/sys/fs/cgroup/systemd/unit", v1));
    assert_false(selection_matches_cgroup("/sys/fs/cgroup/memory/docker", v1));
}

static void an_rate_limit_gives_a_burst_and_then_its_rate(void **state)
{
    int64_t due_ns = 0;
    int taken = 0;

    (void)state;
    for (int64_t time_ns = NS_PER_S; time_ns <= 11 * NS_PER_S; time_ns += NS_PER_MS)
        taken += rate_limit_take(&due_ns, 100, time_ns);
    assert_int_equal(taken, 200 + 10 * 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_read_or_its_fault_is_named),
        cmocka_unit_test(a_damaged_message_is_refused_or_within_the_limits),
        cmocka_unit_test(only_addresses_and_vouched_names_are_our_hosts),
        cmocka_unit_test(an_address_is_loopback_only_if_it_surely_is),
        cmocka_unit_test(a_name_matches_whole_and_a_cgroup_by_folders),
        cmocka_unit_test(an_rate_limit_gives_a_burst_and_then_its_rate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
