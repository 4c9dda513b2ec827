#include "output/report/table_layout.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "model/estimate/bounds.h"
#include "output/width.h"

/* Columns are dropped rather than cut names shorter than this. */
#define NAME_COLUMNS_WANTED 22
#define NAME_COLUMNS_MIN 9
/* Room for most figures, so that columns stay in place from one interval to the next. */
#define FIGURE_COLUMNS 6
#define NARROW_FIGURE_COLUMNS 5

#define RULE "--------------------"

/* An estimate that is too loose to show adds its bounds, so that a sum of others survives it. */
static void add_up_workers(struct row *totals, const struct snapshot *snapshot, enum metric metric)
{
    bool is_estimated = snapshot->quality.estimated & METRIC_BIT(metric);
    double sum = 0, low = 0, high = 0;

    totals->values[metric] = UNKNOWN;
    vec_each (worker, &snapshot->workers.shown) {
        struct bounds bounds = worker->bounds[metric];
        int64_t value = worker->values[metric];

        if (value < 0 && !is_estimated)
            return;
        sum += (double)(value < 0 ? (bounds.low + bounds.high) / 2 : value);
        low += (double)(bounds.high ? bounds.low : MAX(value, 0));
        high += (double)(bounds.high ?: MAX(value, 0));
    }
    if (high >= (double)INT64_MAX || (is_estimated && high == 0) ||
        snapshot->workers.shown.count < snapshot->workers.total)
        return;
    totals->bounds[metric] = (struct bounds){(int64_t)low, (int64_t)high};
    totals->values[metric] = bounds_shown(totals->bounds[metric], (int64_t)sum);
}

struct table_layout table_layout_begin(const struct snapshot *snapshot, enum report_by by,
                                       enum metric sort)
{
    struct table_layout table = {.snapshot = snapshot, .by = by, .totals = snapshot->totals};

    table.totals.state = FIBER_UNKNOWN;
    /* The snapshot's totals are those of fibers, and lack what only workers have. */
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (metric_table[metric].scope == IN_WORKER)
            add_up_workers(&table.totals, snapshot, metric);
    }
    table.column_count = columns_choose(snapshot, by, sort, table.columns);
    return table;
}

/* The column after the last that shares a band with `first`. */
static size_t band_end(const struct table_layout *table, size_t first)
{
    size_t end = first + 1;

    while (end < table->column_count &&
           strcmp(table->columns[end].band, table->columns[first].band) == 0)
        end++;
    return end;
}

static int measure_column(const struct table_layout *table, size_t index, const struct row *rows,
                          size_t row_count)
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
    for (size_t i = 0; i <= row_count; i++) {
        const struct row *row = i < row_count ? &rows[i] : &table->totals;
        struct cell cell = columns_cell(column, row, table->snapshot);

        width = MAX(width, strlen(cell.text));
    }
    return (int)width;
}

static void remove_column(struct table_layout *table, size_t victim)
{
    table->name_width += 1 + table->widths[victim];
    table->column_count--;
    for (size_t i = victim; i < table->column_count; i++) {
        table->columns[i] = table->columns[i + 1];
        table->widths[i] = table->widths[i + 1];
    }
}

static bool drop_column(struct table_layout *table)
{
    size_t victim = 0;

    for (size_t i = 1; i < table->column_count; i++) {
        if (table->columns[i].expendable > table->columns[victim].expendable)
            victim = i;
    }
    if (table->columns[victim].expendable == 0)
        return false;
    remove_column(table, victim);
    return true;
}

void table_layout_fit(struct table_layout *table, const struct row *rows, size_t row_count,
                      int line_columns)
{
    enum report_by by = table->by;
    int name_wanted = (int)strlen("(unnamed)");

    table->id_width = by == BY_GROUP ? 0 : (int)strlen(by == BY_FIBER ? "FIBER " : "WORKER ");
    for (size_t i = 0; i < row_count; i++) {
        const struct row *row = &rows[i];
        AUTO_FREE char *name = width_fit(row->name ?: "(unnamed)", NAME_COLUMNS_WANTED);
        int name_width = width_of(name);
        int id_width = by == BY_GROUP ? 0 : snprintf(NULL, 0, "%" PRIu64 " ", row->id);

        name_wanted = MAX(name_wanted, name_width);
        table->id_width = MAX(table->id_width, id_width);
    }

    table->name_width = line_columns - table->id_width;
    for (size_t i = 0; i < table->column_count; i++) {
        table->widths[i] = measure_column(table, i, rows, row_count);
        table->name_width -= 1 + table->widths[i];
    }
    /* A program's threads mostly share one name, so no column is dropped to make room for it. */
    if (by == BY_WORKER)
        name_wanted = (int)strlen("(unnamed)");
    while (table->name_width < name_wanted && drop_column(table))
        continue;
    /* On a narrow terminal, even the columns that are not expendable go. */
    for (size_t i = table->column_count; i-- > 0 && table->name_width < NAME_COLUMNS_MIN;) {
        if (!table->columns[i].is_sort_key)
            remove_column(table, i);
    }
    table->name_width = MAX(table->name_width, 1);
}

struct table_band table_layout_band(const struct table_layout *table, size_t *first)
{
    const char *words = table->columns[*first].band;
    size_t end = band_end(table, *first);
    int length = (int)strlen(words);
    struct table_band band = {.width = -1};

    for (size_t i = *first; i < end; i++)
        band.width += 1 + table->widths[i];
    if (length > 0 && end - *first > 1 && band.width >= length + 5) {
        int dashes = band.width - length - 3;

        snprintf(band.text, sizeof band.text, "%.*s %s %.*s", dashes / 2, RULE, words,
                 (dashes + 1) / 2, RULE);
    } else {
        snprintf(band.text, sizeof band.text, "%.*s", band.width, words);
    }
    *first = end;
    return band;
}
