/* Turns records into the lines of a trace. All of it runs on the ring's consumer thread. */
#pragma once

#include "bpf/abi/fiber.h"
#include "bpf/abi/tables.h"
#include "bpf/abi/trace.h"
#include "capture/profile/stack_names.h"
#include "trace/writer.h"

/* What the lines of one program image need. It is passed to the consumer, which frees it. */
struct traced_image {
    pid_t pid;
    char *command, *runtime_version;
    const char *runtime;
    char *wait_words[WAIT_REASONS];
    struct stack_names *names; /* NULL without the cpu section */
    char *groups[GROUPS_MAX];
};

/* The records that the thread that measures puts among BPF's. */
struct note_record {
    struct record_header header;
    union {
        struct traced_image *image; /* RECORD_IMAGE */
        struct {
            uint32_t group;
            char *name;    /* the consumer's to keep */
        };                 /* RECORD_GROUP */
        int64_t period_ns; /* RECORD_SAMPLING_ON and RECORD_SAMPLING_OFF */
        struct {
            struct ring_drops drops;
            uint64_t uncounted; /* what the state machine lost */
        };                      /* RECORD_TICK and RECORD_IMAGE_END */
    };
};

struct trace_totals {
    uint64_t events, lost;
    uint64_t late;  /* written out of order */
    bool has_group; /* --group matched one */
};

struct trace_lines;

/* `group` is NULL for all. */
struct trace_lines *trace_lines_new(struct trace_writer *writer, const char *group);

/* Takes records as they come. Lines follow once nothing earlier can be expected. */
void trace_lines_add(struct trace_lines *lines, const struct record_header *record, size_t size);

/* Writes the last line, and frees all but the writer. */
struct trace_totals trace_lines_end(struct trace_lines *lines);
