/* Making untrusted bytes safe to print. Results are the caller's to free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the length of the character at `bytes`, or 0 if the bytes there are not one. */
size_t text_decode(const char *bytes, uint32_t *code);

/* Whether text_printable() escapes this character. */
bool text_steers_terminal(uint32_t code);

/* Valid UTF-8: each byte that belongs to no character becomes U+FFFD. */
char *text_valid_utf8(const char *bytes);

/* Valid UTF-8 in which control, line-separating and direction-changing characters are escaped. */
char *text_printable(const char *bytes);
