#include "capture/session/agent_figures.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

/* Of each kind. They live on the application's heap. */
#define ROWS_SHOWN_MAX 200

static void write_row(FILE *out, const char *kind, enum metric_scope scope, const struct row *row)
{
    AUTO_FREE char *name = text_printable(row->name ? row->name : "");

    fprintf(out, "%s\t", kind);
    if (scope != IN_GROUP)
        fprintf(out, "%" PRIu64, row->id);
    fprintf(out, "\t%s", name);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        fputc('\t', out);
        if (metric_table[metric].scope & scope && row->values[metric] != UNKNOWN)
            fprintf(out, "%" PRId64, row->values[metric]);
    }
    fputc('\n', out);
}

static void write_rows(FILE *out, const char *kind, enum metric_scope scope,
                       const struct rows *rows)
{
    for (size_t i = 0; i < rows->shown.count && i < ROWS_SHOWN_MAX; i++)
        write_row(out, kind, scope, &rows->shown.items[i]);
}

char *agent_figures(const struct snapshot *snapshot)
{
    struct memstream stream;
    FILE *out = memstream_open(&stream);

    fprintf(out, "report\t%" PRId64 "\t%" PRId64, snapshot->start_unix_ns / NS_PER_MS,
            snapshot->duration_ns);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        fprintf(out, "\t%s%s", snapshot->quality.estimated & METRIC_BIT(metric) ? "~" : "",
                metric_table[metric].name);
    fputc('\n', out);
    write_row(out, "totals", IN_GROUP, &snapshot->totals);
    write_rows(out, "worker", IN_WORKER, &snapshot->workers);
    write_rows(out, "group", IN_GROUP, &snapshot->groups);
    write_rows(out, "fiber", IN_FIBER, &snapshot->fibers);
    fputs("end\n", out);
    return memstream_close(&stream);
}
