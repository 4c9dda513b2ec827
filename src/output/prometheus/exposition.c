#include "output/prometheus/exposition.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "output/digits.h"

#define NS_DIGITS 9
#define WHOLE_MAX 9e18

char *exposition_add_label(char *labels, const char *key, const char *value)
{
    if (!value || !*value)
        return labels;

    AUTO_FREE char *valid = text_valid_utf8(value);
    AUTO_FREE char *escaped = xcalloc(2 * strlen(valid) + 1, 1);
    char *end = escaped;
    for (const char *at = valid; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            *end++ = '\\';
        *end++ = (char)(*at == '\n' ? 'n' : *at);
    }

    char *longer = xasprintf("%s%s%s=\"%s\"", labels, *labels ? "," : "", key, escaped);
    free(labels);
    return longer;
}

static void write_line(struct family *family, const char *suffix, const char *labels,
                       const char *more, const char *number)
{
    const char *const parts[] = {"fiberprof_",         family->name, suffix,
                                 *labels ? "{" : "",   labels,       more,
                                 *labels ? "} " : " ", number,       "\n"};

    if (!family->has_begun)
        fprintf(family->out, "# HELP fiberprof_%s %s\n# TYPE fiberprof_%s %s\n", family->name,
                family->help, family->name, family->type);
    family->has_begun = true;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        fputs_unlocked(parts[i], family->out);
}

void exposition_sample(struct family *family, const char *suffix, const char *labels,
                       const char *more, double value)
{
    char text[DIGITS_SIZE];
    bool is_whole = value >= 0 && value < WHOLE_MAX && value == (double)(uint64_t)value;

    if (!is_whole)
        snprintf(text, sizeof text, "%.15g", value);
    write_line(family, suffix, labels, more,
               is_whole ? digits_write(text, (uint64_t)value, 0) : text);
}

void exposition_seconds(struct family *family, const char *suffix, const char *labels,
                        const char *more, double ns)
{
    char text[DIGITS_SIZE];

    if (ns >= 0 && ns < WHOLE_MAX)
        write_line(family, suffix, labels, more, digits_write(text, (uint64_t)ns, NS_DIGITS));
    else
        exposition_sample(family, suffix, labels, more, ns / 1e9);
}
