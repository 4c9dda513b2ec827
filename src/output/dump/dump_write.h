/* Writes a finished dump. The caller flushes the stream and checks it for errors. */
#pragma once

#include <stdio.h>

#include "model/dump/dump.h"

/* At most `top` clusters of like fibers; 0 for all. */
void dump_write_text(FILE *out, const struct dump *dump, size_t top, bool color);

/* One line, with at most `top` fibers; 0 for all. */
void dump_write_json(FILE *out, const struct dump *dump, size_t top);

/* What is lacking in a stack of each status, or NULL. */
extern const char *const dump_stack_notes[];
