#include "cli/values.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define DIGITS "0123456789"
#define WORD_MAX 32

static bool read_digits(const char *text, const char *digits, int base, uint64_t *value)
{
    if (!*text || text[strspn(text, digits)])
        return false;
    errno = 0;
    *value = strtoull(text, NULL, base);
    return errno == 0;
}

bool values_integer(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
    return read_digits(text, DIGITS, 10, value) && *value >= least && *value <= most;
}

bool values_id(const char *text, uint64_t *id)
{
    if (strncmp(text, "0x", 2) == 0)
        return read_digits(text + 2, DIGITS "abcdefABCDEF", 16, id);
    return read_digits(text, DIGITS, 10, id);
}

/* Returns what follows the number, or NULL if there is no number. */
static const char *read_decimal(const char *text, double *value)
{
    size_t length = strspn(text, DIGITS ".");
    char *end;

    *value = strtod(text, &end);
    return length > 0 && end == text + length ? end : NULL;
}

bool values_percent(const char *text, double *percent)
{
    const char *rest = read_decimal(text, percent);

    return rest && (!*rest || strcmp(rest, "%") == 0);
}

bool values_duration(const char *text, int64_t *duration_ns)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {
        {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"", 1e9}, {"m", 60e9}, {"h", 3600e9},
    };
    double number;
    const char *suffix = read_decimal(text, &number);

    for (size_t i = 0; suffix && i < ARRAY_SIZE(units); i++) {
        double ns = number * units[i].ns;

        if (strcmp(suffix, units[i].suffix) != 0)
            continue;
        /* Zero has a meaning of its own, so nothing else may round to it. */
        if (ns >= 0x1p63 || (ns > 0 && ns < 1))
            return false;
        *duration_ns = llround(ns);
        return true;
    }
    return false;
}

/* Edits between two short words, where swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t edits[WORD_MAX + 1][WORD_MAX + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;

            if (i > 0 && j > 0) {
                least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
                least = MIN(least, edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = least;
        }
    }
    return edits[a_length][b_length];
}

void values_suggest(struct suggestion *suggestion, const char *word)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t length = strlen(word);

    if (typed_length > WORD_MAX || length > WORD_MAX)
        return;

    size_t distance = edit_distance(suggestion->typed, typed_length, word, length);
    bool is_prefix = typed_length >= 3 && strncmp(word, suggestion->typed, typed_length) == 0;
    bool is_near = is_prefix || distance <= (typed_length > 5 ? 2 : 1);

    if (is_near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
