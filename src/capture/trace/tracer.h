/* Tracing the process that a session follows. See bpf/core/trace.h for the other half. */
#pragma once

#include "capture/budget/governor.h"
#include "capture/trace/trace_lines.h"

struct tracer_options {
    unsigned sections; /* of enum trace_section */
    struct trace_filter filter;
    const char *group; /* NULL: all */
    int64_t sample_period_ns;
    int64_t sample_after_ns, sample_for_ns; /* from the trace's start; 0: to its end */
    struct runtime_options runtime;
};

struct tracer;

/* Give it to a session, and free it after that. */
struct tracer *tracer_new(const struct tracer_options *options);
void tracer_free(struct tracer *tracer);

/* Events wait until this is called. A thread of its own writes them, so the caller never blocks. */
void tracer_write_to(struct tracer *tracer, int fd, bool gzip);

/* The errno of the write that failed, or 0. */
int tracer_write_error(const struct tracer *tracer);

/* Once the session has ended. Returns when the last line is written. */
struct trace_totals tracer_finish(struct tracer *tracer);

/* The rest is for the session, whose `tracer` may be NULL. */

/* Before the programs are loaded. */
void tracer_configure(const struct tracer *tracer, struct objects_options *options);

/* Before an image's governor starts: says which sections the runtime cannot give, and tells the
 * governor to do no more than the rest need. */
int tracer_prepare_image(struct tracer *tracer, const struct runtime *runtime,
                         struct governor_options *governor, struct error *error);

/* After it has started. */
int tracer_begin_image(struct tracer *tracer, struct loader *loader, struct target *target,
                       const struct runtime *runtime, struct reader *reader, struct error *error);
void tracer_see_new_code(struct tracer *tracer);
void tracer_end_image(struct tracer *tracer, const struct target *target);

/* Call by *next_ns, which this may bring forward. */
int tracer_serve(struct tracer *tracer, int64_t *next_ns, struct error *error);
