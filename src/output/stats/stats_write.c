#include "output/stats/stats_write.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "output/json_text.h"
#include "output/short_names.h"
#include "output/units.h"

#define SCHEMA_VERSION 1
#define NAME_COLUMNS 60

struct label {
    char text[48];
};

static const char *subject_word(const struct stats *stats)
{
    return stats->by == STATS_BY_FIBER ? "fiber" : "thread";
}

static struct label decimal(unsigned __int128 value)
{
    struct label digits, label;
    char *first = digits.text + sizeof digits.text;

    *--first = '\0';
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    memcpy(label.text, first, strlen(first) + 1);
    return label;
}

static struct label id_of(const struct stats_group *group)
{
    struct label label = {"(other)"};

    if (group->subject == STATS_NO_ID)
        return (struct label){"(none)"};
    if (group->subject != STATS_OTHER)
        snprintf(label.text, sizeof label.text,
                 group->subject == STATS_HEX_ID ? "0x%" PRIx64 : "%" PRIu64, group->id);
    return label;
}

static void text_running_stats(FILE *out, const struct running_stats *stats,
                               struct figure (*units)(double))
{
    if (stats->count == 0) {
        fprintf(out, " %6s %5s %5s %5s %6s", "-", "-", "-", "-", "-");
        return;
    }
    fprintf(out, " %6s %5s %5s %5s %6s", units((double)stats->total).text,
            units((double)stats->min).text, units((double)stats->max).text,
            units(running_stats_mean(stats)).text, units(running_stats_stddev(stats)).text);
}

static void text_rows(FILE *out, const struct stats_group *group, int name_columns)
{
    vec_each (row, &group->rows) {
        fprintf(out, "%-*s %10" PRIu64 " ", name_columns, row->operation, row->sums.count);
        text_running_stats(out, &row->sums.duration_ns, units_duration);
        fputc(' ', out);
        text_running_stats(out, &row->sums.size, row->sizes_are_fibers ? units_count : units_bytes);
        fputs(row->sizes_are_fibers && row->sums.size.count ? " fibers\n" : "\n", out);
    }
}

void stats_write_text(FILE *out, const struct stats *stats, size_t top)
{
    size_t listed = MIN(top ?: SIZE_MAX, stats->groups.count);
    int columns = strlen("operation");
    struct short_names names = {0};

    vec_each (row, &stats->all.rows)
        columns = MAX(columns, (int)strlen(row->operation));
    fprintf(out, "%*s  ---------- duration ----------   ------------ size ------------\n",
            columns + 12, "");
    fprintf(out, "%-*s %10s   total   min   max  mean stddev   total   min   max  mean stddev\n",
            columns, "operation", "count");
    text_rows(out, &stats->all, columns);
    for (size_t i = 0; i < listed; i++)
        short_names_add(&names, stats->groups.items[i].name);
    for (size_t i = 0; i < listed; i++) {
        const struct stats_group *group = &stats->groups.items[i];
        const char *name = short_names_fit(&names, group->name, NAME_COLUMNS);

        fprintf(out, "\n%s %s%s%s\n", subject_word(stats), id_of(group).text,
                group->name ? " " : "", group->name ? name : "");
        text_rows(out, group, columns);
    }
    short_names_release(&names);
    if (listed < stats->groups.count)
        fprintf(out, "\n%zu more with fewer events; --top 0 lists every %s.\n",
                stats->groups.count - listed, subject_word(stats));
}

static void json_running_stats(FILE *out, const char *key, const struct running_stats *stats)
{
    if (stats->count == 0) {
        fprintf(out, ",\"%s\":null", key);
        return;
    }
    fprintf(out,
            ",\"%s\":{\"count\":%" PRIu64 ",\"total\":%s,\"min\":%" PRIu64 ",\"max\":%" PRIu64
            ",\"mean\":%.17g,\"stddev\":%.17g}",
            key, stats->count, decimal(stats->total).text, stats->min, stats->max,
            running_stats_mean(stats), running_stats_stddev(stats));
}

static void json_events(FILE *out, const struct stats_group *group)
{
    fputs(",\"events\":{", out);
    vec_each (row, &group->rows) {
        fputs(row == group->rows.items ? "" : ",", out);
        json_text_write(out, row->operation);
        fprintf(out, ":{\"count\":%" PRIu64, row->sums.count);
        json_running_stats(out, "duration_ns", &row->sums.duration_ns);
        json_running_stats(out, "size_bytes",
                           row->sizes_are_fibers ? &(struct running_stats){0} : &row->sums.size);
        if (row->sizes_are_fibers && row->sums.size.count)
            json_running_stats(out, "size_fibers", &row->sums.size);
        fputc('}', out);
    }
    fputc('}', out);
}

static void json_groups(FILE *out, const struct stats *stats, size_t listed)
{
    fprintf(out, ",\"%ss_total\":%zu,\"%ss\":[", subject_word(stats), stats->groups.count,
            subject_word(stats));
    for (size_t i = 0; i < listed; i++) {
        const struct stats_group *group = &stats->groups.items[i];
        struct label id = id_of(group);

        fputs(i ? "," : "", out);
        json_text_string(out, '{', "id", group->subject == STATS_NO_ID ? NULL : id.text);
        json_text_string(out, ',', "name", group->name);
        json_events(out, group);
        fputc('}', out);
    }
    fputc(']', out);
}

void stats_write_json(FILE *out, const struct stats *stats, size_t top)
{
    fprintf(out,
            "{\"schema\":%d,\"lines\":%" PRIu64 ",\"skipped_lines\":%" PRIu64
            ",\"overflowed_lines\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"incomplete\":%s",
            SCHEMA_VERSION, stats->lines, stats->skipped_lines, stats->overflowed_lines,
            stats->lost_events, stats->is_incomplete ? "true" : "false");
    json_events(out, &stats->all);
    if (stats->by)
        json_groups(out, stats, MIN(top ?: SIZE_MAX, stats->groups.count));
    fputs("}\n", out);
}
