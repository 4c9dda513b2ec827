/* Taking one line apart. The line lies in a trace_block, so reading a little around it is safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "trace/input.h"

#define TRACE_FIELDS_MAX 64 /* later ones are not kept */

enum trace_form {
    TRACE_FORM_NONE,
    TRACE_FORM_KEYED,      /* gc.malloc t=283627 d=6049 */
    TRACE_FORM_POSITIONAL, /* gc.malloc 283627 duration=6049 */
    TRACE_FORM_SPACED,     /* gc malloc t=283627 d=6049 */
};

struct trace_head {
    enum trace_form form;
    const char *start; /* of the operation, after any indent or byte-order mark */
    unsigned length;   /* of the operation */
    const char *rest;  /* what follows the time */
};

struct trace_field {
    const char *key, *value;
};

/* Its strings lie in the block. */
struct trace_event {
    enum trace_op op;
    int64_t t_ns;
    size_t field_count;
    struct trace_field fields[TRACE_FIELDS_MAX];
};

/* For a blank line, `start` is at its newline. */
struct trace_head trace_line_head(const char *line);

/* `quote` opens a value. Returns what follows the closing one; NULL if the line has none. */
const char *trace_line_skip_quoted(const char *quote);

/* Splits and unescapes a keyed line in place. False if it is malformed. */
bool trace_line_split(char *line, const struct trace_head *head, struct trace_event *event);

/* Notes what a trace.start, trace.lost or trace.end line says. */
void trace_line_note(const struct trace_event *event, struct trace_health *health);

/* Decimal, or hexadecimal after "0x". Returns what follows it; NULL if it is no 64-bit number. */
const char *trace_parse_number(const char *text, uint64_t *value);

/* The first value of that key; NULL if there is none. */
const char *trace_event_text(const struct trace_event *event, const char *key);

/* `otherwise` if the key is absent or holds no number. */
uint64_t trace_event_number(const struct trace_event *event, const char *key, uint64_t otherwise);

/* A time, weight or count: -1 if absent, or so large that adding two could overflow. */
int64_t trace_event_amount(const struct trace_event *event, const char *key);

static inline bool trace_ends_value(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}
