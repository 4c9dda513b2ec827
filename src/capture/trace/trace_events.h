/* The words and keys of one event's line. */
#pragma once

#include "bpf/abi/trace.h"
#include "trace/writer.h"

/* What a record refers to, looked up. Each is 0 or NULL if unknown. */
struct event_context {
    int64_t start_ns; /* of the trace */
    const char *group, *wait_word;
    uint32_t victim;
    bool is_first_of_thread;
};

void trace_events_write(struct trace_writer *writer, const struct event_record *record,
                        const struct event_context *context);
