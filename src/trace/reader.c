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
    return 0;
}

bool trace_reader_next(struct trace_reader *reader, struct trace_event *event)
{
    struct trace_block *block = reader->block;
    struct trace_health *health = &reader->health;

    while (block->start < block->end || trace_input_next(reader->input, block)) {
        char *line = block->start;
        struct trace_head head = trace_line_head(line);

        block->start = (char *)rawmemchr(line, '\n') + 1;
        if (*head.start == '\n')
            continue;
        if (head.form != TRACE_FORM_KEYED || !trace_line_split(line, &head, event)) {
            reader->crystal_lines += head.form > TRACE_FORM_KEYED;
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
    return false;
}

int trace_reader_close(struct trace_reader *reader, struct error *error)
{
    int result = trace_input_close(reader->input, &reader->health, error);

    free(reader->block);
    if (reader->crystal_lines && !reader->health.good_lines)
        return fail(error, STATUS_FAILED,
                    "this is Crystal's own trace, which has no slices or samples; read it with "
                    "`fiberprof stats`");
    return result;
}
