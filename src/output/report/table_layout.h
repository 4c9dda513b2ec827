/* Which of a table's columns fit a line, and how wide each is. */
#pragma once

#include "output/report/columns.h"

struct table_layout {
    const struct snapshot *snapshot;
    enum report_by by;
    struct row totals;
    struct column columns[COLUMNS_MAX];
    int widths[COLUMNS_MAX]; /* each without the space before it */
    size_t column_count;
    int id_width; /* with the space after it; 0 for groups */
    int name_width;
};

/* An upper heading. Over several columns it is "--- band ---". */
struct table_band {
    char text[64];
    int width;
};

/* With all the columns, and no widths yet. */
struct table_layout table_layout_begin(const struct snapshot *snapshot, enum report_by by,
                                       enum metric sort);

/* Measures these rows and the totals, and drops columns to fit. Names get the rest of the line. */
void table_layout_fit(struct table_layout *table, const struct row *rows, size_t row_count,
                      int line_columns);

/* The band that starts at column `*first`, which moves past it. */
struct table_band table_layout_band(const struct table_layout *table, size_t *first);
