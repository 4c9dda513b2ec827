/* A text table of groups, fibers or workers. */
#pragma once

#include "output/report/report.h"

struct table_options {
    enum report_by by;
    enum metric sort;
    bool color;
    size_t row_limit;
    bool has_totals;
};

/* What was printed, for the notes below the table. */
struct table_result {
    size_t rows_left_out;
    metric_set estimates;
    bool has_unknown;
};

struct table_result table_write(FILE *out, const struct snapshot *snapshot,
                                const struct table_options *options);
