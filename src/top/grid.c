#include "top/grid.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"

struct grid grid_make(enum report_by by, enum metric sort)
{
    struct grid grid = {.by = by, .asked_sort = sort, .sort = GRID_BY_LABEL};
    struct column columns[COLUMNS_MAX];

    if (!(metric_table[sort].scope & snapshot_scope(by)))
        grid.asked_sort = METRIC_RUN;

    size_t count = columns_choose(&(struct snapshot){0}, by, grid.asked_sort, columns);
    for (size_t i = 0; i < count; i++) {
        if (columns[i].is_sort_key)
            grid.sort = (int)i;
    }
    return grid;
}

void grid_release(struct grid *grid)
{
    free(grid->rows.items);
    free(grid->group);
    free(grid->pinned_name);
}

bool grid_is_same_name(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

struct table_layout grid_layout(const struct grid *grid)
{
    struct table_layout layout = table_layout_begin(grid->snapshot, grid->by, grid->asked_sort);

    /* The column that explains the order is never dropped for room. */
    for (int i = 0; i < (int)layout.column_count; i++) {
        layout.columns[i].is_sort_key = i == grid->sort;
        if (i == grid->sort)
            layout.columns[i].expendable = 0;
    }
    return layout;
}

static bool matches(const struct grid *grid, const struct row *row)
{
    char id[24];

    if (!grid->filter[0] || strcasestr(row->name ?: "(unnamed)", grid->filter))
        return true;
    snprintf(id, sizeof id, "%" PRIu64, row->id);
    return grid->by != BY_GROUP && strstr(id, grid->filter);
}

static double key_of(const struct column *column, const struct row *row,
                     const struct snapshot *snapshot)
{
    if (column->form == FORM_STATE)
        return row->state == FIBER_UNKNOWN ? UNKNOWN : FIBER_DONE - (int)row->state;
    return columns_value(column, row, snapshot);
}

/* The greatest first, or labels in rising order. What is unknown comes last either way. */
static int by_key(const void *left, const void *right, void *context)
{
    const struct grid *grid = context;
    const struct grid_row *a = left, *b = right;
    int direction = grid->is_reversed ? -1 : 1;

    if ((a->key < 0) != (b->key < 0))
        return a->key < 0 ? 1 : -1;
    if (a->key != b->key)
        return direction * COMPARE(b->key, a->key);
    return (grid->sort == GRID_BY_LABEL ? direction : 1) *
           (COMPARE(a->row->id, b->row->id) ?: strcmp(a->row->name ?: "", b->row->name ?: ""));
}

static void place_cursor(struct grid *grid)
{
    if (!grid->is_pinned || !grid->rows.count) {
        grid->cursor = 0;
        return;
    }
    grid->cursor = MIN(grid->cursor, grid->rows.count - 1);
    for (size_t i = 0; i < grid->rows.count; i++) {
        const struct row *row = grid->rows.items[i].row;

        if (row->id != grid->pinned_id || !grid_is_same_name(row->name, grid->pinned_name))
            continue;
        grid->cursor = i;
        /* Else its id may have gone to a later fiber. */
        if (row->state != FIBER_DONE)
            return;
    }
}

void grid_fill(struct grid *grid, const struct snapshot *snapshot)
{
    const struct rows *all = snapshot_rows(snapshot, grid->by);

    grid->snapshot = snapshot;
    grid->rows.count = grid->unfiltered_count = 0;

    struct table_layout layout = grid_layout(grid);
    vec_each (row, &all->shown) {
        if (grid->is_of_group && !grid_is_same_name(row->name, grid->group))
            continue;
        grid->unfiltered_count++;
        if (matches(grid, row))
            *vec_push(&grid->rows) = (struct grid_row){
                row,
                grid->sort == GRID_BY_LABEL ? 0
                                            : key_of(&layout.columns[grid->sort], row, snapshot),
            };
    }
    if (grid->rows.count)
        qsort_r(grid->rows.items, grid->rows.count, sizeof *grid->rows.items, by_key, grid);
    place_cursor(grid);
}

void grid_unpin(struct grid *grid)
{
    grid->is_pinned = false;
    grid->first_shown = 0;
}

void grid_show_group(struct grid *grid, const struct row *group)
{
    free(grid->group);
    grid->is_of_group = group != NULL;
    grid->group = group && group->name ? xstrdup(group->name) : NULL;
    grid->filter[0] = '\0';
    grid->name_width = 0;
    grid_unpin(grid);
}

const struct row *grid_selected(const struct grid *grid)
{
    return grid->rows.count ? grid->rows.items[grid->cursor].row : NULL;
}

void grid_move_cursor(struct grid *grid, long rows)
{
    if (!grid->rows.count)
        return;

    long cursor = MAX((long)grid->cursor + rows, 0);
    grid->cursor = MIN((size_t)cursor, grid->rows.count - 1);

    const struct row *row = grid->rows.items[grid->cursor].row;
    free(grid->pinned_name);
    grid->is_pinned = true;
    grid->pinned_id = row->id;
    grid->pinned_name = row->name ? xstrdup(row->name) : NULL;
}

void grid_move_sort(struct grid *grid, int columns)
{
    int choices = (int)grid_layout(grid).column_count + 1;

    grid->sort = (grid->sort + 1 + columns + choices) % choices - 1;
    grid_unpin(grid);
}
