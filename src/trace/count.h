/* Statistics of a trace in any of its forms, counted on several threads in bounded memory. */
#pragma once

#include "model/trace/stats.h"
#include "trace/input.h"

/* On success, release `stats` with stats_release(). */
int trace_count(const char *path, enum stats_by by, struct stats *stats,
                struct trace_health *health, struct error *error);
