/* A file or pipe, plain or gzipped, as blocks of whole lines. Threads may share one input. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "trace/arch.h"
#include "trace/format.h"

#define TRACE_BLOCK_MARGIN (2 * VECTOR_WINDOW)

/* The lines from `start` to `end` each end in a newline. A margin on both sides may be read. */
struct trace_block {
    char *start, *end;
    char bytes[2 * TRACE_LINE_MAX + 2 * TRACE_BLOCK_MARGIN];
};

/* What reading found, beside the events. */
struct trace_health {
    uint64_t good_lines;
    uint64_t foreign_lines; /* neither blank nor trace lines */
    uint64_t long_lines;
    uint64_t cut_lines; /* the last, if it has no newline */
    uint64_t lost_events;
    uint64_t starts, ends;  /* trace.start and trace.end lines */
    uint64_t newer_version; /* 0 unless a trace.start has one */
    bool is_gzip_cut, is_gzip_damaged;
};

struct trace_input;

/* "-" is standard input. NULL on failure. */
struct trace_input *trace_input_open(const char *path, struct error *error);

/* False at the end, and after a failure, which trace_input_close() reports. */
bool trace_input_next(struct trace_input *input, struct trace_block *block);

/* Makes trace_input_next() return false from now on. */
void trace_input_stop(struct trace_input *input);

/* Adds its own counts to `health`. Fails if reading did, or if `health` shows no usable trace. */
int trace_input_close(struct trace_input *input, struct trace_health *health, struct error *error);

uint64_t trace_health_skipped(const struct trace_health *health);

/* Tells the user on standard error what is missing from the result. */
void trace_health_notify(const struct trace_health *health);
