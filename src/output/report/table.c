#include "output/report/table.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "output/report/table_layout.h"
#include "output/short_names.h"
#include "output/width.h"

struct table {
    FILE *out;
    const struct table_options *options;
    struct table_layout layout;
    struct table_result result;
};

static void write_right(const struct table *table, int width, const char *text, enum style style)
{
    bool color = table->options->color;

    fprintf(table->out, " %*s%s%s%s", width - (int)strlen(text), "", style_on(style, color), text,
            style_off(style, color));
}

static void write_bands(const struct table *table)
{
    const struct table_layout *layout = &table->layout;
    int indent = layout->id_width + layout->name_width;

    for (size_t first = 0; first < layout->column_count;) {
        struct table_band band = table_layout_band(layout, &first);

        if (!band.text[0]) {
            indent += 1 + band.width;
            continue;
        }
        fprintf(table->out, "%*s", indent, "");
        write_right(table, band.width, band.text, STYLE_FAINT);
        indent = 0;
    }
    fputc('\n', table->out);
}

/* The id and name columns. The name is printable, and fits. */
static void write_label(const struct table *table, const char *id, const char *name,
                        enum style style)
{
    bool color = table->options->color;

    fprintf(table->out, "%s%-*s%s%s%*s", style_on(style, color), table->layout.id_width, id, name,
            style_off(style, color), table->layout.name_width - width_of(name), "");
}

static void write_headings(const struct table *table)
{
    enum report_by by = table->options->by;

    if (by == BY_GROUP)
        write_label(table, "", "GROUP", STYLE_BOLD);
    else
        write_label(table, by == BY_FIBER ? "FIBER" : "WORKER", "name", STYLE_BOLD);
    for (size_t i = 0; i < table->layout.column_count; i++) {
        const struct column *column = &table->layout.columns[i];

        write_right(table, table->layout.widths[i], column->heading,
                    column->is_sort_key ? STYLE_BOLD : STYLE_PLAIN);
    }
    fputc('\n', table->out);
}

static void write_cells(struct table *table, const struct row *row)
{
    for (size_t i = 0; i < table->layout.column_count; i++) {
        struct cell cell = columns_cell(&table->layout.columns[i], row, table->layout.snapshot);

        write_right(table, table->layout.widths[i], cell.text, cell.style);
        table->result.estimates |= cell.estimates;
        table->result.has_unknown |= cell.is_unknown;
    }
    fputc('\n', table->out);
}

struct table_result table_write(FILE *out, const struct snapshot *snapshot,
                                const struct table_options *options)
{
    bool has_ids = options->by != BY_GROUP;
    const struct rows *rows = snapshot_rows(snapshot, options->by);
    size_t row_count = MIN(rows->shown.count, options->row_limit);
    struct short_names names = short_names_of(snapshot);
    struct table table = {
        .out = out,
        .options = options,
        .layout = table_layout_begin(snapshot, options->by, options->sort),
    };

    for (size_t i = 0; i < row_count; i++)
        short_names_add(&names, rows->shown.items[i].name);
    table_layout_fit(&table.layout, rows->shown.items, row_count, TEXT_COLUMNS);
    write_bands(&table);
    write_headings(&table);
    for (size_t i = 0; i < row_count; i++) {
        char id[24] = "";

        if (has_ids)
            snprintf(id, sizeof id, "%" PRIu64, rows->shown.items[i].id);
        write_label(&table, id,
                    short_names_fit(&names, rows->shown.items[i].name, table.layout.name_width),
                    STYLE_PLAIN);
        write_cells(&table, &rows->shown.items[i]);
    }
    if (options->has_totals) {
        write_label(&table, has_ids ? "total" : "", has_ids ? "" : "total", STYLE_BOLD);
        write_cells(&table, &table.layout.totals);
    }
    table.result.rows_left_out = rows->total > row_count ? rows->total - row_count : 0;
    short_names_release(&names);
    return table.result;
}
