/* A timeline in Chrome's trace event format, which Perfetto opens, written as the items come. */
#pragma once

#include <stdio.h>

#include "model/trace/timeline.h"

/* Set `out`, zero the rest. */
struct timeline_json {
    FILE *out;
    uint64_t events, arrows;
};

/* A timeline_sink, whose context is a struct timeline_json. */
void timeline_json_write(void *context, const struct timeline_item *item);
void timeline_json_finish(struct timeline_json *json);
