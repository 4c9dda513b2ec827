/* Which columns the text tables have, and what is in their cells. */
#pragma once

#include <stdio.h>

#include "model/report/snapshot.h"
#include "output/style.h"

#define COLUMNS_MAX 16

enum column_form {
    FORM_VALUE,
    FORM_SHARE,     /* of the period's length */
    FORM_RATE,      /* per second */
    FORM_PER_SLICE, /* the mean */
    FORM_STATE,
};

struct column {
    char band[12]; /* the upper heading, which neighbours may share */
    char heading[12];
    enum metric metric;
    enum column_form form;
    int expendable; /* when names need room, the highest goes first; 0 stays */
    bool is_sort_key;
};

struct cell {
    char text[24];
    enum style style;
    metric_set estimates; /* those that went into it */
    bool is_unknown;
};

/* Returns how many there are. */
size_t columns_choose(const struct snapshot *snapshot, enum report_by by, enum metric sort,
                      struct column columns[COLUMNS_MAX]);

/* What the cell's figure is in proportion to, or UNKNOWN. */
double columns_value(const struct column *column, const struct row *row,
                     const struct snapshot *snapshot);

struct cell columns_cell(const struct column *column, const struct row *row,
                         const struct snapshot *snapshot);
