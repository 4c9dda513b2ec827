/* The events of a trace, fiberprof's or Crystal's own, in the file's order. */
#pragma once

#include "trace/from_crystal.h"

struct trace_reader {
    struct trace_health health;
    uint64_t crystal_lines;
    uint64_t spaced_lines; /* skipped */
    bool has_second_trace; /* reading stopped at its trace.start */
    struct trace_input *input;
    struct trace_block *block;
    struct from_crystal *crystal;
};

int trace_reader_open(struct trace_reader *reader, const char *path, struct error *error);

/* The event holds until the next call. False at the end, and after a failure. */
bool trace_reader_next(struct trace_reader *reader, struct trace_event *event);

/* Fails if reading did, or if the file held no usable trace. The counts stay readable. */
int trace_reader_close(struct trace_reader *reader, struct error *error);
