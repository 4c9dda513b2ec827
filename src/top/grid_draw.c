#include "top/grid_draw.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "output/short_names.h"
#include "output/width.h"

/* With fewer lines there are only headings and rows. */
#define LINES_FOR_EXTRAS 6
#define NAME_COLUMNS_LEAST 24

static void draw_title(const struct grid *grid, struct pen *pen)
{
    static const char *const titles[] = {
        [BY_GROUP] = "Groups", [BY_FIBER] = "Fibers", [BY_WORKER] = "Workers"};

    if (grid->is_of_group) {
        pen_text(pen, INK_FAINT, "Groups › ");
        pen_name(pen, INK_ACCENT, grid->group, pen_room(pen) / 2);
    } else {
        pen_text(pen, INK_ACCENT, titles[grid->by]);
    }
    pen->x++;
    if (grid->filter[0])
        pen_format(pen, INK_WARNING, "%zu of %zu match \"%s\"", grid->rows.count,
                   grid->unfiltered_count, grid->filter);
    else
        pen_format(pen, INK_PLAIN, grid->is_of_group ? "› fibers %zu" : "%zu", grid->rows.count);
    pen->x++;
    pen_bar(pen, INK_FAINT, pen_room(pen));
    pen_newline(pen);
}

static void draw_bands(const struct table_layout *layout, struct pen *pen)
{
    pen->x += layout->id_width + layout->name_width;
    for (size_t first = 0; first < layout->column_count;) {
        struct table_band band = table_layout_band(layout, &first);

        pen_format(pen, INK_FAINT, " %*s", band.width, band.text);
    }
    pen_newline(pen);
}

static void draw_headings(const struct grid *grid, const struct table_layout *layout,
                          struct pen *pen)
{
    static const char *const labels[] = {
        [BY_GROUP] = "GROUP", [BY_FIBER] = "FIBER", [BY_WORKER] = "WORKER"};
    bool is_by_label = grid->sort == GRID_BY_LABEL;
    const char *arrow = is_by_label == grid->is_reversed ? "▼" : "▲";

    pen_format(pen, is_by_label ? INK_SORT_KEY : INK_HEADING, "%s%s", labels[grid->by],
               is_by_label ? arrow : "");
    pen_pad(pen, INK_HEADING, layout->id_width);
    if (grid->by != BY_GROUP)
        pen_text(pen, INK_HEADING, "name");
    pen_pad(pen, INK_HEADING, layout->id_width + layout->name_width);
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];
        enum ink ink = column->is_sort_key ? INK_SORT_KEY : INK_HEADING;

        pen_pad(pen, ink, pen->x + layout->widths[i] - (int)strlen(column->heading));
        pen_format(pen, ink, "%s%s", column->is_sort_key ? arrow : " ", column->heading);
    }
    pen_pad(pen, INK_HEADING, pen->right);
    pen_newline(pen);
}

static void draw_cells(const struct table_layout *layout, const struct row *row, enum ink row_ink,
                       struct pen *pen)
{
    static const enum ink inks[] = {
        [STYLE_BOLD] = INK_BOLD, [STYLE_FAINT] = INK_FAINT, [STYLE_WARNING] = INK_WARNING};

    pen_pad(pen, row_ink, layout->id_width + layout->name_width);
    for (size_t i = 0; i < layout->column_count; i++) {
        struct cell cell = columns_cell(&layout->columns[i], row, layout->snapshot);
        enum ink ink = row_ink == INK_SELECTED ? row_ink : inks[cell.style];

        pen_format(pen, ink, " %*s", layout->widths[i], cell.text);
    }
    pen_pad(pen, row_ink, pen->right);
    pen_newline(pen);
}

static void draw_row(const struct table_layout *layout, const struct row *row,
                     struct short_names *names, enum ink ink, struct pen *pen)
{
    if (layout->by != BY_GROUP)
        pen_format(pen, ink, "%-*" PRIu64, layout->id_width, row->id);
    pen_text(pen, ink, short_names_fit(names, row->name, layout->name_width));
    draw_cells(layout, row, ink, pen);
}

/* The sums below the rows, which a filter does not change; NULL if there are none. */
static const struct row *totals_of(const struct grid *grid, const struct table_layout *layout)
{
    if (!grid->is_of_group)
        return &layout->totals;
    vec_each (group, &grid->snapshot->groups.shown) {
        if (grid_is_same_name(group->name, grid->group))
            return group;
    }
    return NULL;
}

static void scroll_to_cursor(struct grid *grid, size_t room)
{
    size_t count = grid->rows.count;

    grid->first_shown = MIN(grid->first_shown, count - MIN(count, room));
    grid->first_shown = MIN(grid->first_shown, grid->cursor);
    if (grid->cursor >= grid->first_shown + room)
        grid->first_shown = grid->cursor + 1 - room;
}

/* On a wide terminal, the figures stay near the names. */
static void narrow_names(struct grid *grid, struct table_layout *layout, const struct row *rows,
                         size_t count, struct short_names *names)
{
    for (size_t i = 0; i < count; i++) {
        int width = width_of(short_names_fit(names, rows[i].name, layout->name_width)) + 1;

        grid->name_width = MAX(grid->name_width, width);
    }
    layout->name_width = MIN(layout->name_width, MAX(grid->name_width, NAME_COLUMNS_LEAST));
}

static const char *why_empty(const struct grid *grid)
{
    if (grid->unfiltered_count)
        return "Nothing matches the filter; Esc clears it.";
    if (grid->snapshot->duration_ns == 0)
        return "Measuring…";
    return grid->snapshot->is_summary ? "None has been seen so far."
                                      : "None was seen in this interval; t shows the whole run.";
}

void grid_draw(struct grid *grid, struct pen *pen)
{
    bool has_extras = pen->bottom - pen->y >= LINES_FOR_EXTRAS;
    size_t room = MAX(pen->bottom - pen->y - (has_extras ? 4 : 1), 1);
    size_t count = MIN(room, grid->rows.count);
    struct row *rows = xcalloc(count + 1, sizeof *rows);
    struct table_layout layout = grid_layout(grid);
    const struct row *totals = totals_of(grid, &layout);
    struct short_names names = short_names_of(grid->snapshot);

    vec_each (row, &grid->rows)
        short_names_add(&names, row->row->name);
    scroll_to_cursor(grid, room);
    for (size_t i = 0; i < count; i++)
        rows[i] = *grid->rows.items[grid->first_shown + i].row;
    if (totals)
        layout.totals = *totals;
    table_layout_fit(&layout, rows, count, pen_room(pen));
    narrow_names(grid, &layout, rows, count, &names);

    if (has_extras) {
        draw_title(grid, pen);
        draw_bands(&layout, pen);
    }
    draw_headings(grid, &layout, pen);
    for (size_t i = 0; i < count; i++)
        draw_row(&layout, &rows[i], &names,
                 grid->first_shown + i == grid->cursor ? INK_SELECTED : INK_PLAIN, pen);
    if (count == 0) {
        pen_text(pen, INK_FAINT, why_empty(grid));
    } else if (has_extras && totals) {
        pen_name(pen, INK_BOLD,
                 grid->is_of_group ? "whole group"
                 : grid->filter[0] ? "total, unfiltered"
                                   : "total",
                 layout.id_width + layout.name_width);
        draw_cells(&layout, &layout.totals, INK_PLAIN, pen);
    }
    short_names_release(&names);
    free(rows);
}
