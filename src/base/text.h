/* Text for people, from untrusted bytes too. A result that is not const is the caller's to free. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Returns the length of the character at `bytes`, or 0 if the bytes there are not one. */
size_t text_decode(const char *bytes, uint32_t *code);

/* Whether text_printable() escapes this character. */
bool text_steers_terminal(uint32_t code);

/* Valid UTF-8: each byte that belongs to no character becomes U+FFFD. */
char *text_valid_utf8(const char *bytes);

/* Valid UTF-8 in which control, line-separating and direction-changing characters are escaped. */
char *text_printable(const char *bytes);

/* text_printable() of a formatted message, which is first cut to about a kilobyte. */
char *text_printable_message(const char *format, va_list args)
    __attribute__((format(printf, 1, 0)));

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool text_ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The suffix that makes a noun agree with `count`. */
static inline const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
