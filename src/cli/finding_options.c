#include "cli/finding_options.h"

#include <stdio.h>
#include <string.h>

#include "cli/values.h"

static int kind_named(const char *text, size_t length, struct error *error)
{
    char name[40];
    struct suggestion suggestion = {.typed = name};

    snprintf(name, sizeof name, "%.*s", (int)length, text);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (strcmp(name, finding_table[kind].name) == 0)
            return (int)kind;
        values_suggest(&suggestion, finding_table[kind].name);
    }
    if (suggestion.best)
        return expected(error, "a kind of finding; did you mean %s?", suggestion.best);
    return expected(error, "a kind of finding, such as long_slice; fiberprof --help lists them");
}

/* 0 if the text is not a value of that unit. */
static double read_threshold(const char *text, enum threshold_unit unit)
{
    char digits[24];
    size_t length = strspn(text, "0123456789.");
    int64_t ns;
    uint64_t count;
    double percent;

    /* A bare number would be seconds, which nobody means here. */
    if (unit == THRESHOLD_TIME)
        return text[length] && values_duration(text, &ns) ? (double)ns : 0;
    if (unit == THRESHOLD_SHARE)
        return values_percent(text, &percent) && percent <= 100 ? percent / 100 : 0;
    if (text[length] && !(unit == THRESHOLD_RATE && strcmp(text + length, "/s") == 0))
        return 0;
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    return length < sizeof digits && values_integer(digits, 1, INT32_MAX, &count) ? (double)count
                                                                                  : 0;
}

int finding_options_set_threshold(struct options *options, const char *value, struct error *error)
{
    static const char *const forms[] = {
        [THRESHOLD_TIME] = "a time above 0 with its unit, such as 5ms",
        [THRESHOLD_SHARE] = "a percentage above 0 and up to 100, such as 10%",
        [THRESHOLD_RATE] = "a whole number a second above 0, such as 5000/s",
        [THRESHOLD_COUNT] = "a whole number above 0, such as 1000",
    };
    const char *equals = strchr(value, '=');
    if (!equals)
        return expected(error, "KIND=VALUE, such as long_slice=5ms");

    int kind = kind_named(value, (size_t)(equals - value), error);
    if (kind < 0)
        return -1;

    const struct finding_info *info = &finding_table[kind];
    double threshold = read_threshold(equals + 1, info->unit);
    if (threshold <= 0 || threshold > 1e18)
        return expected(error, "for %s %s", info->name, forms[info->unit]);
    options->thresholds.values[kind] = threshold;
    return 0;
}

int finding_options_set_fail_on(struct options *options, const char *value, struct error *error)
{
    if (strcmp(value, "any") == 0) {
        options->fail_on = (1U << FINDING_KINDS) - 1;
        return 0;
    }
    for (;; value++) {
        size_t length = strcspn(value, ",");
        int kind = kind_named(value, length, error);

        if (kind < 0)
            return -1;
        options->fail_on |= 1U << kind;
        options->must_judge |= 1U << kind;
        value += length;
        if (!*value)
            return 0;
    }
}
