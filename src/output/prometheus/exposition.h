/* Prometheus's text format, a line at a time. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A family's HELP and TYPE are written with its first sample, so one that has none leaves no trace.
 */
struct family {
    FILE *out;
    const char *name; /* after "fiberprof_" */
    const char *type, *help;
    bool has_begun;
};

/* `labels` and then `,key="value"`, or `labels` alone if the value is empty. Any bytes stay text.
 * It frees `labels`; the result is the caller's to free. */
char *exposition_add_label(char *labels, const char *key, const char *value);

/* `suffix` follows the family's name. `more` are further labels, each after a comma. */
void exposition_sample(struct family *family, const char *suffix, const char *labels,
                       const char *more, double value);

/* The same for nanoseconds, which it writes as seconds. */
void exposition_seconds(struct family *family, const char *suffix, const char *labels,
                        const char *more, double ns);
