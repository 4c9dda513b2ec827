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

struct report *report_new(FILE *out, const struct report_options *options);

/* The caller flushes the stream and checks it for errors. */
void report_write(struct report *report, const struct snapshot *snapshot);

/* Leaves the stream open. */
void report_free(struct report *report);
