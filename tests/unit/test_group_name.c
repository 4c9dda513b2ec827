#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "runtimes/group_name.h"

static void assert_folds(const char *name, const char *group)
{
    char *folded = group_name_fold(name);

    assert_string_equal(folded ?: "(none)", group);
    free(folded);
}

static void ids_are_folded_wherever_they_stand(void **state)
{
    static const char *const cases[][2] = {
        {"[0x4d550b42 0x3724b3b3] WebServer socket", "[*] WebServer socket"},
        {"http-handler-17", "http-handler"},
        {"worker17", "worker"},
        {"feed17", "feed"},
        {"caf\u00e9 #2", "caf\u00e9"},
        {"\u4ed5\u4e8b17\u53f7", "\u4ed5\u4e8b*\u53f7"},
        {"pool-3-thread-12", "pool-*-thread"},
        {"17-reader", "*-reader"},
        {"conn17-reader", "conn*-reader"},
        {"Worker17Reader", "Worker*Reader"},
        {"GET /users/42/orders/7", "GET /users/*/orders"},
        {"job[3]", "job[*]"},
        {"at 0xa now", "at * now"},
        {"Session@1b6d3586", "Session"},
        {"Session@abcde reads", "Session@* reads"},
        {"req-123e4567-e89b-12d3-a456-426614174000-io", "req-*-io"},
        {"req abcdefab-face-4DB2-beef-abcdefabcdef", "req"},
        {"client /10.0.0.7:51234 reader", "client /* reader"},
        {"peer [2001:db8::ff00:42:abcd]:443 in", "peer [*]:* in"},
        {"order 01ARZ3NDEKTSV4RRFFQ69G5FAV paid", "order * paid"},
        {"session aB3xK9mQ2pL7 io", "session * io"},
        {"db2-reader", "db*-reader"},
        {"sha256-7", "sha256"},
        {"42", "(none)"},
        {"#0x7f-1", "(none)"},
        {"", "(none)"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_folds(cases[i][0], cases[i][1]);
}

static void words_keep_their_digits(void **state)
{
    static const char *const names[] = {
        "http2",     "http2-handler", "utf8 decoder", "s3-upload",      "uploadToS3",
        "sha256",    "SHA256 sum",    "IPv6",         "OAuth2Login",    "log4j2",
        "k8s-watch", "e2e",           "Http2Handler", "ed25519",        "add-feed",
        "i18n",      "user@cafe",     "a*b[c]",       "AwsS3GetPutJob", "getS3KeyById",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_folds(names[i], names[i]);
}

static void no_random_id_is_missed(void **state)
{
    unsigned short seed[3] = {1};

    (void)state;
    for (int i = 0; i < 20000; i++) {
        unsigned a = jrand48(seed), b = jrand48(seed), c = jrand48(seed);
        char name[128];

        snprintf(name, sizeof name, "a %08x-%04x-%04X-%04x-%08x%04x b %#x c@%x d%u e", a, b >> 16,
                 b & 0xffff, c >> 16, a ^ b, c & 0xffff, b | 1, c | 0x10000, a % 100000);
        assert_folds(name, "a * b * c@* d* e");
    }
}

static void a_long_name_is_cut_after_folding_and_between_characters(void **state)
{
    char words[GROUP_TEXT_MAX + 20] = {0};

    (void)state;
    memset(words, 'x', sizeof words - 1);

    char *name = xasprintf("%060d %s", 7, words);
    char *group = xasprintf("* %.*s", GROUP_TEXT_MAX - 2, words);
    assert_folds(name, group);
    free(name);

    name = xasprintf("%.*s\u4ed5", GROUP_TEXT_MAX - 2, words);
    assert_folds(name, group + 2);
    free(name);
    free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_folded_wherever_they_stand),
        cmocka_unit_test(words_keep_their_digits),
        cmocka_unit_test(no_random_id_is_missed),
        cmocka_unit_test(a_long_name_is_cut_after_folding_and_between_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
