#include "output/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "output/columns.h"
#include "output/width.h"

/* Columns are dropped rather than cut names shorter than this. */
#define NAME_COLUMNS_WANTED 22
/* Room for most figures, so that columns stay in place from one interval to the next. */
#define FIGURE_COLUMNS 6
#define NARROW_FIGURE_COLUMNS 5

#define RULE "--------------------"

struct table {
    FILE *out;
    const struct snapshot *snapshot;
    const struct table_options *options;
    const struct row *rows;
    size_t row_count;
    struct row totals;
    struct column columns[COLUMNS_MAX];
    int widths[COLUMNS_MAX];
    size_t column_count;
    int id_width; /* with the space after it; 0 for groups */
    int name_width;
    struct table_result result;
};

static const char *name_of(const struct row *row)
{
    return row->name ? row->name : "(unnamed)";
}

/* The snapshot's totals are those of fibers, and lack what only workers have. */
static void add_worker_totals(struct row *totals, const struct rows *workers)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        int64_t sum = 0;

        if (metric_table[metric].scope != IN_WORKER)
            continue;
        vec_each (worker, &workers->shown) {
            if (worker->values[metric] < 0 ||
                __builtin_add_overflow(sum, worker->values[metric], &sum)) {
                sum = UNKNOWN;
                break;
            }
        }
        totals->values[metric] = workers->shown.count < workers->total ? UNKNOWN : sum;
    }
}

/* The column after the last that shares a band with `first`. */
static size_t band_end(const struct table *table, size_t first)
{
    size_t end = first + 1;

    while (end < table->column_count &&
           strcmp(table->columns[end].band, table->columns[first].band) == 0)
        end++;
    return end;
}

static int measure_column(const struct table *table, size_t index)
{
    const struct column *column = &table->columns[index];
    bool shares_band =
        band_end(table, index) > index + 1 || (index > 0 && band_end(table, index - 1) > index);
    bool is_narrow = column->form == FORM_SHARE || column->form == FORM_RATE ||
                     metric_table[column->metric].kind == KIND_LEVEL;
    size_t width = is_narrow ? NARROW_FIGURE_COLUMNS : FIGURE_COLUMNS;

    width = MAX(width, strlen(column->heading));
    if (!shares_band)
        width = MAX(width, strlen(column->band));
    for (size_t i = 0; i <= table->row_count; i++) {
        const struct row *row = i < table->row_count ? &table->rows[i] : &table->totals;
        struct cell cell = columns_cell(column, row, table->snapshot);

        width = MAX(width, strlen(cell.text));
    }
    return (int)width;
}

static bool drop_column(struct table *table)
{
    size_t victim = 0;

    for (size_t i = 1; i < table->column_count; i++) {
        if (table->columns[i].expendable > table->columns[victim].expendable)
            victim = i;
    }
    if (table->columns[victim].expendable == 0)
        return false;
    table->name_width += 1 + table->widths[victim];
    table->column_count--;
    for (size_t i = victim; i < table->column_count; i++) {
        table->columns[i] = table->columns[i + 1];
        table->widths[i] = table->widths[i + 1];
    }
    return true;
}

static void lay_out(struct table *table)
{
    enum report_by by = table->options->by;
    int name_wanted = (int)strlen("(unnamed)");

    table->id_width = by == BY_GROUP ? 0 : (int)strlen(by == BY_FIBER ? "FIBER " : "WORKER ");
    for (size_t i = 0; i < table->row_count; i++) {
        const struct row *row = &table->rows[i];
        char *name = width_fit(name_of(row), NAME_COLUMNS_WANTED);
        int name_width = width_of(name);
        int id_width = by == BY_GROUP ? 0 : snprintf(NULL, 0, "%" PRIu64 " ", row->id);

        name_wanted = MAX(name_wanted, name_width);
        table->id_width = MAX(table->id_width, id_width);
        free(name);
    }

    table->name_width = TEXT_COLUMNS - table->id_width;
    for (size_t i = 0; i < table->column_count; i++) {
        table->widths[i] = measure_column(table, i);
        table->name_width -= 1 + table->widths[i];
    }
    /* Threads of one program mostly share a name, so a worker's is not worth a column. */
    if (by == BY_WORKER)
        name_wanted = (int)strlen("(unnamed)");
    while (table->name_width < name_wanted && drop_column(table))
        continue;
}

static void write_right(const struct table *table, int width, const char *text, enum style style)
{
    bool color = table->options->color;

    fprintf(table->out, " %*s%s%s%s", width - (int)strlen(text), "", style_on(style, color), text,
            style_off(style, color));
}

/* A band over several columns is drawn as "--- band ---". */
static void write_bands(const struct table *table)
{
    int indent = table->id_width + table->name_width;

    for (size_t first = 0, end; first < table->column_count; first = end) {
        const char *band = table->columns[first].band;
        int length = (int)strlen(band);
        char text[TEXT_COLUMNS + 1] = "";
        int width = -1;

        end = band_end(table, first);
        for (size_t i = first; i < end; i++)
            width += 1 + table->widths[i];
        if (length == 0) {
            indent += 1 + width;
            continue;
        }
        if (end - first > 1 && width >= length + 5) {
            int dashes = width - length - 3;

            snprintf(text, sizeof text, "%.*s %s %.*s", dashes / 2, RULE, band, (dashes + 1) / 2,
                     RULE);
        } else {
            snprintf(text, sizeof text, "%.*s", width, band);
        }
        fprintf(table->out, "%*s", indent, "");
        write_right(table, width, text, STYLE_FAINT);
        indent = 0;
    }
    fputc('\n', table->out);
}

/* The id and name columns. */
static void write_label(const struct table *table, const char *id, const char *name,
                        enum style style)
{
    bool color = table->options->color;
    char *fitted = width_fit(name, table->name_width);

    fprintf(table->out, "%s%-*s%s%s%*s", style_on(style, color), table->id_width, id, fitted,
            style_off(style, color), table->name_width - width_of(fitted), "");
    free(fitted);
}

static void write_headings(const struct table *table)
{
    enum report_by by = table->options->by;

    if (by == BY_GROUP)
        write_label(table, "", "GROUP", STYLE_BOLD);
    else
        write_label(table, by == BY_FIBER ? "FIBER" : "WORKER", "name", STYLE_BOLD);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];

        write_right(table, table->widths[i], column->heading,
                    column->is_sort_key ? STYLE_BOLD : STYLE_PLAIN);
    }
    fputc('\n', table->out);
}

static void write_cells(struct table *table, const struct row *row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        struct cell cell = columns_cell(&table->columns[i], row, table->snapshot);

        write_right(table, table->widths[i], cell.text, cell.style);
        table->result.estimates |= cell.estimates;
        table->result.has_unknown |= cell.is_unknown;
    }
    fputc('\n', table->out);
}

struct table_result table_write(FILE *out, const struct snapshot *snapshot,
                                const struct table_options *options)
{
    bool has_ids = options->by != BY_GROUP;
    const struct rows *rows = options->by == BY_GROUP   ? &snapshot->groups
                              : options->by == BY_FIBER ? &snapshot->fibers
                                                        : &snapshot->workers;
    struct table table = {
        .out = out,
        .snapshot = snapshot,
        .options = options,
        .rows = rows->shown.items,
        .row_count = MIN(rows->shown.count, options->row_limit),
        .totals = snapshot->totals,
    };

    table.totals.state = FIBER_UNKNOWN;
    add_worker_totals(&table.totals, &snapshot->workers);
    table.column_count = columns_choose(snapshot, options->by, options->sort, table.columns);
    lay_out(&table);

    write_bands(&table);
    write_headings(&table);
    for (size_t i = 0; i < table.row_count; i++) {
        char id[24] = "";

        if (has_ids)
            snprintf(id, sizeof id, "%" PRIu64, table.rows[i].id);
        write_label(&table, id, name_of(&table.rows[i]), STYLE_PLAIN);
        write_cells(&table, &table.rows[i]);
    }
    if (options->has_totals) {
        write_label(&table, has_ids ? "total" : "", has_ids ? "" : "total", STYLE_BOLD);
        write_cells(&table, &table.totals);
    }
    table.result.rows_left_out = rows->total > table.row_count ? rows->total - table.row_count : 0;
    return table.result;
}
