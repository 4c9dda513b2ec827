/* The output of `list`. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "model/candidate.h"

void list_write_text(FILE *out, const struct candidate *candidates, size_t count, bool color);

/* `unreadable`: how many processes could not be looked at. */
void list_write_json(FILE *out, const struct candidate *candidates, size_t count,
                     size_t unreadable);
