/*
 * Writes trace lines, plain or gzipped:
 *
 *     trace_begin(writer, TRACE_RUN, t_ns);
 *     trace_number(writer, "fiber", id);
 *     trace_text(writer, "name", name);
 *     trace_finish(writer);
 *
 * Only whole lines reach the file. After a failed write, lines are discarded and each flush fails.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/profile/profile.h"
#include "trace/format.h"

struct trace_writer;

struct trace_header {
    pid_t pid;
    const char *command;
    const char *runtime, *runtime_version; /* NULL if unknown */
    int64_t start_unix_ns;                 /* the moment of t=0 */
};

/* The descriptor stays the caller's. */
struct trace_writer *trace_writer_new(int fd, bool gzip);

/* Both return 0 or a negative errno. After a flush, a reader can get every finished line. */
int trace_writer_flush(struct trace_writer *writer);
int trace_writer_close(struct trace_writer *writer);

/* A time before the trace began is written as 0. */
void trace_begin(struct trace_writer *writer, enum trace_op op, int64_t t_ns);
void trace_number(struct trace_writer *writer, const char *key, uint64_t value);
/* Any bytes. NULL leaves the key out. */
void trace_text(struct trace_writer *writer, const char *key, const char *value);
void trace_finish(struct trace_writer *writer);

/* Begins trace.start, for the caller to add keys to and finish. */
void trace_begin_header(struct trace_writer *writer, const struct trace_header *header);

/* These write whole lines. The ids are the caller's choice, and a mapping's is not 0.
 * `location->mapping` and `sample->stack` hold ids that were written before. */
void trace_write_mapping(struct trace_writer *writer, int64_t t_ns, uint32_t id,
                         const struct profile_mapping *mapping);
void trace_write_location(struct trace_writer *writer, int64_t t_ns, uint32_t id,
                          const struct profile_location *location);
/* `cpu` is negative if unknown. */
void trace_write_sample(struct trace_writer *writer, int64_t t_ns, int cpu,
                        const struct profile_sample *sample);
