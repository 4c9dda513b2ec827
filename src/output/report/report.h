/* Writes snapshots as text, JSON lines or CSV. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "model/report/snapshot.h"
#include "output/format.h"

struct report_options {
    enum format format; /* text, JSON or CSV */
    enum report_by by;
    enum metric sort; /* rows arrive sorted; text makes sure to show this column */
    bool color;
};

/* Set `out` and `options`, and zero the rest. */
struct report {
    FILE *out;
    struct report_options options;
    bool has_begun;
};

/* The caller flushes the stream and checks it for errors. */
void report_write(struct report *report, const struct snapshot *snapshot);
