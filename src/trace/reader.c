#include "trace/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

int trace_reader_open(struct trace_reader *reader, const char *path, struct error *error)
{
    *reader = (struct trace_reader){.input = trace_input_open(path, error)};
    if (!reader->input)
        return -1;
    reader->block = xcalloc(1, sizeof *reader->block);
    reader->crystal = from_crystal_new();
    return 0;
}

bool trace_reader_next(struct trace_reader *reader, struct trace_event *event)
{
    struct trace_block *block = reader->block;
    struct trace_health *health = &reader->health;

    while (!from_crystal_next(reader->crystal, event)) {
        if (block->start >= block->end && !trace_input_next(reader->input, block))
            return false;

        char *line = block->start;
        struct trace_head head = trace_line_head(line);

        block->start = (char *)rawmemchr(line, '\n') + 1;
        if (*head.start == '\n')
            continue;
        /* Within one of our traces, Crystal's lines are only the program's output. */
        if (head.form == TRACE_FORM_POSITIONAL && !health->starts &&
            from_crystal_add(reader->crystal, line, &head)) {
            reader->crystal_lines++;
            continue;
        }
        if (head.form != TRACE_FORM_KEYED || !trace_line_split(line, &head, event)) {
            reader->spaced_lines += head.form == TRACE_FORM_SPACED;
            health->foreign_lines++;
            continue;
        }
        if (event->op == TRACE_START && health->starts) {
            reader->has_second_trace = true;
            return false;
        }
        health->good_lines++;
        trace_line_note(event, health);
        return !health->newer_version;
    }
    health->good_lines++;
    return true;
}

int trace_reader_close(struct trace_reader *reader, struct error *error)
{
    int result = trace_input_close(reader->input, &reader->health, error);

    free(reader->block);
    from_crystal_free(reader->crystal);
    if (reader->crystal_lines && !reader->health.good_lines)
        return fail(error, STATUS_FAILED,
                    "this is Crystal's own trace, with no slices or collections; record it with "
                    "CRYSTAL_TRACE=sched,gc, or read it with `fiberprof stats`");
    if (reader->spaced_lines && !reader->health.good_lines)
        return fail(
            error, STATUS_FAILED,
            "this is the early form of Crystal's own trace, which cannot be converted; read "
            "it with `fiberprof stats`, or trace with Crystal 1.14 or later");
    return result;
}
