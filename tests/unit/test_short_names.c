#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "output/short_names.h"
#include "output/width.h"

static void assert_shown(const char *const (*cases)[2], size_t count, int columns)
{
    struct short_names names = {0};

    for (size_t i = 0; i < count; i++)
        short_names_add(&names, cases[i][0]);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(short_names_fit(&names, cases[i][0], columns), cases[i][1]);
    short_names_release(&names);
}

static void names_keep_the_words_in_which_they_differ(void **state)
{
    static const char *const cases[][2] = {
        {"example.org/shop/billing/internal/worker.(*Pool).run", "…billing…worker.(*Pool).run"},
        {"example.org/shop/mail/internal/worker.(*Pool).run", "…mail…al/worker.(*Pool).run"},
        {"example.org/shop/storage.(*Cache).evict", "…/storage.(*Cache).evict"},
        {"the long queue of orders that wait for a worker", "…orders…t wait for a worker"},
        {"the long queue of refunds that wait for a worker", "…refunds… wait for a worker"},
        {NULL, "(unnamed)"},
    };

    (void)state;
    assert_shown(cases, ARRAY_SIZE(cases), 27);
}

static char *random_name(unsigned short seed[3])
{
    static const char *const parts[] = {"a", "b.", "/", "worker", "日", "旦", "e\u0301", "\n", " "};
    char middle[64] = "", *end = middle;

    for (long count = nrand48(seed) % 8; count > 0; count--)
        end = stpcpy(end, parts[nrand48(seed) % ARRAY_SIZE(parts)]);
    return xasprintf("one long and common beginning %s and one long and common end", middle);
}

static void no_two_names_look_the_same_at_any_width(void **state)
{
    unsigned short seed[3] = {1};
    struct short_names names = {0};

    (void)state;
    for (int i = 0; i < 100; i++) {
        char *name = random_name(seed);

        short_names_add(&names, name);
        free(name);
        name = xasprintf("%0*d", 80 + i % 10, 0);
        short_names_add(&names, name);
        free(name);
    }
    for (int columns = 9; columns < 80; columns++) {
        struct intern shown = {0};

        for (uint32_t i = 0; i < intern_count(&names.whole); i++) {
            const char *text = short_names_fit(&names, intern_bytes(&names.whole, i), columns);
            char *printable = text_printable(text);

            assert_string_equal(text, printable);
            assert_in_range(width_of(text), 1, columns);
            assert_int_equal(intern_add(&shown, text, strlen(text)), i);
            free(printable);
        }
        intern_clear(&shown);
    }
    short_names_release(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_keep_the_words_in_which_they_differ),
        cmocka_unit_test(no_two_names_look_the_same_at_any_width),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
