/* How many terminal columns text takes, and making names fit. */
#pragma once

#define TEXT_COLUMNS 100 /* of a line of text output */
#define WIDTH_ELLIPSIS "\u2026"

/* Of valid UTF-8 without control characters. */
int width_of(const char *text);

/* The end of the longest beginning of such a text that fits. */
const char *width_head_end(const char *text, int columns);

/* Its longest end that fits and does not begin with a combining character. */
const char *width_tail_start(const char *text, int columns);

/* An untrusted name, made printable and shortened to at most `columns` (at least 1). The caller
 * frees it. */
char *width_fit(const char *name, int columns);
