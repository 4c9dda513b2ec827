#include "trace/line.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define AMOUNT_MAX (INT64_MAX / 2)

static bool is_letter(char byte)
{
    return byte >= 'a' && byte <= 'z';
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static const char *skip_word(const char *text, bool is_operation)
{
    if (!is_letter(*text))
        return text;
    while (is_letter(*text) || is_digit(*text) || *text == '_' ||
           (is_operation && (*text == ':' || *text == '.' || *text == '-')))
        text++;
    return text;
}

/* Crystal's forms look too much like prose to be taken from any section without more evidence. */
static bool is_crystal_section(const char *section, size_t length)
{
    static const char *const sections[] = {"gc", "sched", "evloop"};

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        if (strlen(sections[i]) == length && text_starts_with(section, sections[i]))
            return true;
    }
    return false;
}

struct trace_head trace_line_head(const char *line)
{
    if (text_starts_with(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    while (*line != '\n' && trace_ends_value(*line))
        line++;

    struct trace_head head = {.start = line};
    const char *separator = skip_word(line, false);
    if (separator == line || (*separator != '.' && *separator != ' '))
        return head;

    const char *end = skip_word(separator + 1, true);
    if (end == separator + 1 || *end != ' ' || end - line > TRACE_OP_MAX)
        return head;
    head.length = end - line;

    bool is_keyed = text_starts_with(end, " t=");
    const char *time = end + (is_keyed ? strlen(" t=") : 1);
    for (head.rest = time; is_digit(*head.rest);)
        head.rest++;
    if (text_starts_with(line, "trace.start ") && !is_keyed) {
        /* Whatever a later version does to `t`, its `version` must be found. */
        head.rest = end;
        head.form = TRACE_FORM_KEYED;
    } else if (head.rest == time || !trace_ends_value(*head.rest)) {
        head.form = TRACE_FORM_NONE;
    } else if (*separator == '.' && is_keyed) {
        head.form = TRACE_FORM_KEYED;
    } else if (*separator == '.' || is_keyed) {
        if (text_starts_with(head.rest, is_keyed ? " d=" : " thread=") ||
            is_crystal_section(line, separator - line))
            head.form = is_keyed ? TRACE_FORM_SPACED : TRACE_FORM_POSITIONAL;
    }
    return head;
}

const char *trace_line_skip_quoted(const char *quote)
{
    for (const char *at = quote + 1; *at != '\n'; at++) {
        if (*at == '"')
            return trace_ends_value(at[1]) ? at + 1 : NULL;
        at += *at == '\\' && at[1] != '\n';
    }
    return NULL;
}

static int hex_digit(char byte)
{
    char lower = (char)(byte | 0x20);

    return is_digit(byte) ? byte - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

const char *trace_parse_number(const char *text, uint64_t *value)
{
    int base = text[0] == '0' && text[1] == 'x' ? 16 : 10;
    const char *first = base == 16 ? text + 2 : text, *at = first;
    uint64_t sum = 0;

    for (int digit; (digit = hex_digit(*at)) >= 0 && digit < base; at++) {
        if (__builtin_mul_overflow(sum, base, &sum) || __builtin_add_overflow(sum, digit, &sum))
            return NULL;
    }
    *value = sum;
    return at > first ? at : NULL;
}

/* Leaves the text where its opening quote was. */
static void unescape(char *quote, const char *closing)
{
    char *out = quote;

    for (const char *at = quote + 1; at < closing; at++) {
        if (*at != '\\') {
            *out++ = *at;
        } else if (*++at == 'x' && hex_digit(at[1]) >= 0 && hex_digit(at[2]) >= 0) {
            *out++ = (char)(hex_digit(at[1]) * 16 + hex_digit(at[2]));
            at += 2;
        } else {
            *out++ = *at == 'n' ? '\n' : *at == 't' ? '\t' : *at == 'r' ? '\r' : *at;
        }
    }
    *out = '\0';
}

/* Returns where the value ends; NULL if the field is malformed. */
static char *split_field(char *key, struct trace_field *field)
{
    char *at = key;

    while (*at != '=' && !trace_ends_value(*at))
        at++;
    if (*at != '=')
        return NULL;
    *at++ = '\0';
    *field = (struct trace_field){key, at};
    if (*at == '"') {
        const char *end = trace_line_skip_quoted(at);

        if (end)
            unescape(at, end - 1);
        return end ? at + (end - at) : NULL;
    }
    while (!trace_ends_value(*at))
        at++;
    return at;
}

bool trace_line_split(char *line, const struct trace_head *head, struct trace_event *event)
{
    char *at = line + (head->start - line) + head->length;
    int times = 0;

    event->op = trace_op_named(head->start, head->length);
    event->field_count = 0;
    while (*at != '\n') {
        struct trace_field field;

        if (trace_ends_value(*at)) {
            *at++ = '\0';
            continue;
        }
        if (!(at = split_field(at, &field)))
            return false;
        times += strcmp(field.key, "t") == 0;
        if (event->field_count < TRACE_FIELDS_MAX)
            event->fields[event->field_count++] = field;
    }
    *at = '\0';
    event->t_ns = event->op == TRACE_START ? 0 : trace_event_amount(event, "t");
    /* A second time means that a cut line has run into the next. */
    return times <= 1 && event->t_ns >= 0;
}

void trace_line_note(const struct trace_event *event, struct trace_health *health)
{
    if (event->op == TRACE_START) {
        uint64_t version = trace_event_number(event, "version", TRACE_VERSION);

        health->starts++;
        if (version > TRACE_VERSION)
            health->newer_version = version;
    } else if (event->op == TRACE_LOST) {
        health->lost_events += trace_event_number(event, "count", 0);
    } else if (event->op == TRACE_END) {
        health->ends++;
    }
}

const char *trace_event_text(const struct trace_event *event, const char *key)
{
    for (size_t i = 0; i < event->field_count; i++) {
        if (event->fields[i].key[0] == key[0] && strcmp(event->fields[i].key, key) == 0)
            return event->fields[i].value;
    }
    return NULL;
}

uint64_t trace_event_number(const struct trace_event *event, const char *key, uint64_t otherwise)
{
    const char *text = trace_event_text(event, key);
    uint64_t value = 0;
    const char *end = text ? trace_parse_number(text, &value) : NULL;

    return end && !*end ? value : otherwise;
}

int64_t trace_event_amount(const struct trace_event *event, const char *key)
{
    uint64_t value = trace_event_number(event, key, UINT64_MAX);

    return value > AMOUNT_MAX ? -1 : (int64_t)value;
}
