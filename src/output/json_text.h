/* Writing JSON straight to a stream: a dump is too large, and reports too many, to build first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Any bytes as a JSON string, or null for NULL. Invalid UTF-8 becomes U+FFFD, and control
 * characters are escaped. */
void json_text_write(FILE *out, const char *bytes);

/* Opens a document with its "schema" and "type". */
void json_text_header(FILE *out, const char *type);

/* Members of an object. `before` is the brace for its first, and a comma for the others. */
void json_text_key(FILE *out, char before, const char *key);
void json_text_string(FILE *out, char before, const char *key, const char *bytes);
void json_text_bool(FILE *out, char before, const char *key, bool value);

/* A negative value, such as UNKNOWN, is null. */
void json_text_integer(FILE *out, char before, const char *key, int64_t value);
