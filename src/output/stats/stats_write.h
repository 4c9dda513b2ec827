/* The statistics of a trace, as a table or as JSON. */
#pragma once

#include <stdio.h>

#include "model/trace/stats.h"

/* `top` is how many fibers or threads to list; 0 is all. */
void stats_write_text(FILE *out, const struct stats *stats, size_t top);
void stats_write_json(FILE *out, const struct stats *stats, size_t top);
