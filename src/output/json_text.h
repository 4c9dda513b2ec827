/* For JSON that is too large to build in memory first. */
#pragma once

#include <stdio.h>

/* Any bytes as a JSON string, or null for NULL. What is not UTF-8 becomes U+FFFD. */
void json_text_write(FILE *out, const char *bytes);
