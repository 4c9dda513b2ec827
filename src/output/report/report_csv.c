#include "output/report/report_csv.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "output/words.h"

void report_csv_write_header(FILE *out, enum report_by by)
{
    fputs("type,start,duration_ns,pid,id,name", out);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (metric_table[metric].scope & snapshot_scope(by))
            fprintf(out, ",%s", metric_table[metric].name);
    }
    fputs(",estimated\n", out);
}

/* Spreadsheets skip leading spaces, and some take the full-width signs for the plain ones. */
static bool looks_like_formula(const char *text)
{
    uint32_t code;

    text_decode(text + strspn(text, " "), &code);
    if (code >= 0xff01 && code <= 0xff5e)
        code -= 0xff01 - '!';
    return code == '=' || code == '+' || code == '-' || code == '@';
}

/* Always quoted, so that an empty name differs from none. */
static void write_name(FILE *out, const char *name)
{
    AUTO_FREE char *safe = text_printable(name);

    fputs(looks_like_formula(safe) ? "\"'" : "\"", out);
    for (const char *c = safe; *c; c++) {
        if (*c == '"')
            fputc('"', out);
        fputc(*c, out);
    }
    fputc('"', out);
}

static void write_metrics(FILE *out, const struct row *row, enum metric_scope scope,
                          metric_set estimated)
{
    char name[METRIC_NAME_SIZE];
    metric_set known = 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!(metric_table[metric].scope & scope))
            continue;
        fputc(',', out);
        if (row->values[metric] >= 0) {
            fprintf(out, "%" PRId64, row->values[metric]);
            known |= METRIC_BIT(metric);
        }
    }
    fputc(',', out);
    estimated &= known;
    for (const char *separator = ""; words_take_metric(&estimated, name); separator = " ")
        fprintf(out, "%s%s", separator, name);
}

void report_csv_write(FILE *out, const struct snapshot *snapshot, enum report_by by)
{
    const struct rows *rows = snapshot_rows(snapshot, by);
    struct timestamp start = words_timestamp(snapshot->start_unix_ns);

    vec_each (row, &rows->shown) {
        fprintf(out, "%s,%s,%" PRId64 ",%d,", words_type(snapshot), start.text,
                snapshot->duration_ns, snapshot->pid);
        if (by != BY_GROUP)
            fprintf(out, "%" PRIu64, row->id);
        fputc(',', out);
        if (row->name)
            write_name(out, row->name);
        write_metrics(out, row, snapshot_scope(by), snapshot->quality.estimated);
        fputc('\n', out);
    }
}
