#include "top/grid_draw.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "output/short_names.h"
#include "output/width.h"

/* With fewer lines there are only headings and rows. */
#define LINES_FOR_EXTRAS 6
#define NAME_COLUMNS_LEAST 24

static void draw_title(const struct grid *grid, struct canvas *canvas)
{
    static const char *const titles[] = {
        [BY_GROUP] = "Groups", [BY_FIBER] = "Fibers", [BY_WORKER] = "Workers"};

    if (grid->is_of_group) {
        canvas_text(canvas, INK_FAINT, "Groups › ");
        canvas_name(canvas, INK_ACCENT, grid->group, canvas_room(canvas) / 2);
    } else {
        canvas_text(canvas, INK_ACCENT, titles[grid->by]);
    }
    canvas->x++;
    if (grid->filter[0])
        canvas_format(canvas, INK_WARNING, "%zu of %zu match \"%s\"", grid->rows.count,
                      grid->unfiltered_count, grid->filter);
    else
        canvas_format(canvas, INK_PLAIN, grid->is_of_group ? "› fibers %zu" : "%zu",
                      grid->rows.count);
    canvas->x++;
    canvas_bar(canvas, INK_FAINT, canvas_room(canvas));
    canvas_newline(canvas);
}

static void draw_bands(const struct table_layout *layout, struct canvas *canvas)
{
    canvas->x += layout->id_width + layout->name_width;
    for (size_t first = 0; first < layout->column_count;) {
        struct table_band band = table_layout_band(layout, &first);

        canvas_format(canvas, INK_FAINT, " %*s", band.width, band.text);
    }
    canvas_newline(canvas);
}

static void draw_headings(const struct grid *grid, const struct table_layout *layout,
                          struct canvas *canvas)
{
    static const char *const labels[] = {
        [BY_GROUP] = "GROUP", [BY_FIBER] = "FIBER", [BY_WORKER] = "WORKER"};
    bool is_by_label = grid->sort == GRID_BY_LABEL;
    const char *arrow = is_by_label == grid->is_reversed ? "▼" : "▲";

    canvas_format(canvas, is_by_label ? INK_SORT_KEY : INK_HEADING, "%s%s", labels[grid->by],
                  is_by_label ? arrow : "");
    canvas_pad(canvas, INK_HEADING, layout->id_width);
    if (grid->by != BY_GROUP)
        canvas_text(canvas, INK_HEADING, "name");
    canvas_pad(canvas, INK_HEADING, layout->id_width + layout->name_width);
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];
        enum ink ink = column->is_sort_key ? INK_SORT_KEY : INK_HEADING;

        canvas_pad(canvas, ink, canvas->x + layout->widths[i] - (int)strlen(column->heading));
        canvas_format(canvas, ink, "%s%s", column->is_sort_key ? arrow : " ", column->heading);
    }
    canvas_pad(canvas, INK_HEADING, canvas->right);
    canvas_newline(canvas);
}

static void draw_cells(const struct table_layout *layout, const struct row *row, enum ink row_ink,
                       struct canvas *canvas)
{
    static const enum ink inks[] = {
        [STYLE_BOLD] = INK_BOLD, [STYLE_FAINT] = INK_FAINT, [STYLE_WARNING] = INK_WARNING};

    canvas_pad(canvas, row_ink, layout->id_width + layout->name_width);
    for (size_t i = 0; i < layout->column_count; i++) {
        struct cell cell = columns_cell(&layout->columns[i], row, layout->snapshot);
        enum ink ink = row_ink == INK_SELECTED ? row_ink : inks[cell.style];

        canvas_format(canvas, ink, " %*s", layout->widths[i], cell.text);
    }
    canvas_pad(canvas, row_ink, canvas->right);
    canvas_newline(canvas);
}

static void draw_row(const struct table_layout *layout, const struct row *row,
                     struct short_names *names, enum ink ink, struct canvas *canvas)
{
    if (layout->by != BY_GROUP)
        canvas_format(canvas, ink, "%-*" PRIu64, layout->id_width, row->id);
    canvas_text(canvas, ink, short_names_fit(names, row->name, layout->name_width));
    draw_cells(layout, row, ink, canvas);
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

void grid_draw(struct grid *grid, struct canvas *canvas)
{
    bool has_extras = canvas->bottom - canvas->y >= LINES_FOR_EXTRAS;
    size_t room = MAX(canvas->bottom - canvas->y - (has_extras ? 4 : 1), 1);
    size_t count = MIN(room, grid->rows.count);
    AUTO_FREE struct row *rows = xcalloc(count + 1, sizeof *rows);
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
    table_layout_fit(&layout, rows, count, canvas_room(canvas));
    narrow_names(grid, &layout, rows, count, &names);

    if (has_extras) {
        draw_title(grid, canvas);
        draw_bands(&layout, canvas);
    }
    draw_headings(grid, &layout, canvas);
    for (size_t i = 0; i < count; i++)
        draw_row(&layout, &rows[i], &names,
                 grid->first_shown + i == grid->cursor ? INK_SELECTED : INK_PLAIN, canvas);
    if (count == 0) {
        canvas_text(canvas, INK_FAINT, why_empty(grid));
    } else if (has_extras && totals) {
        canvas_name(canvas, INK_BOLD,
                    grid->is_of_group ? "whole group"
                    : grid->filter[0] ? "total, unfiltered"
                                      : "total",
                    layout.id_width + layout.name_width);
        draw_cells(&layout, &layout.totals, INK_PLAIN, canvas);
    }
    short_names_release(&names);
}
