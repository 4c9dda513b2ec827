/* A table that can be sorted, filtered and moved about in. grid_draw.h puts it on the screen. */
#pragma once

#include "output/report/table_layout.h"

#define GRID_BY_LABEL (-1) /* the name of a group, or the id of a fiber or worker */

struct grid_row {
    const struct row *row;
    double key;
};

struct grid {
    enum report_by by;
    enum metric asked_sort; /* by --sort, which may add a column */
    int sort;               /* the number of a column, among all that the table has */
    bool is_reversed;
    char filter[64];
    bool is_of_group; /* only the fibers of `group` */
    char *group;

    const struct snapshot *snapshot;
    VEC(struct grid_row) rows;
    size_t unfiltered_count;
    size_t cursor, first_shown;
    /* Once it has been moved, the cursor stays with this row as the order changes. */
    bool is_pinned;
    uint64_t pinned_id;
    char *pinned_name;
    int name_width; /* it only grows, so that the columns stand still */
};

struct grid grid_make(enum report_by by, enum metric sort);
void grid_release(struct grid *grid);

/* Must follow each change of snapshot, order, filter or group. */
void grid_fill(struct grid *grid, const struct snapshot *snapshot);

/* Shows the fibers of `group`, or with NULL all fibers, from the top. */
void grid_show_group(struct grid *grid, const struct row *group);

void grid_move_cursor(struct grid *grid, long rows);
void grid_move_sort(struct grid *grid, int columns);
void grid_unpin(struct grid *grid);

/* NULL if there are no rows. */
const struct row *grid_selected(const struct grid *grid);

/* All its columns, with the one that it is sorted by marked. */
struct table_layout grid_layout(const struct grid *grid);

bool grid_is_same_name(const char *a, const char *b);
