#include "output/report/columns.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "output/units.h"
#include "output/words.h"

/* Gaps are highlighted when they take this share of both the row's run time and the period. */
#define NOTABLE_SHARE_OF_RUN 0.1
#define NOTABLE_SHARE_OF_PERIOD 0.01

/* An estimate is marked if its bounds reach further than this share of it. */
#define MARKED_REACH 0.1

#define COLUMN(upper, lower, name, shown_as, rank)                                        \
    {                                                                                     \
        .band = {upper}, .heading = {lower}, .metric = METRIC_##name, .form = (shown_as), \
        .expendable = (rank)                                                              \
    }

static const struct column group_columns[] = {
    COLUMN("", "fibers", FIBERS, FORM_VALUE, 3),
    COLUMN("run", "time", RUN, FORM_VALUE, 0),
    COLUMN("run", "core", RUN, FORM_SHARE, 2),
    COLUMN("gaps", "blocked", BLOCKED, FORM_VALUE, 0),
    COLUMN("gaps", "preempt", PREEMPTED, FORM_VALUE, 0),
    COLUMN("gaps", "throttle", THROTTLED, FORM_VALUE, 0),
    COLUMN("slices", "/s", SLICES, FORM_RATE, 0),
    COLUMN("slices", "p99", SLICE_P99, FORM_VALUE, 1),
    COLUMN("queued", "/slice", QUEUED, FORM_PER_SLICE, 0),
    COLUMN("steals", "/s", STEALS, FORM_RATE, 0),
};

static const struct column fiber_columns[] = {
    COLUMN("", "state", FIBERS, FORM_STATE, 4),
    COLUMN("run", "time", RUN, FORM_VALUE, 0),
    COLUMN("run", "core", RUN, FORM_SHARE, 5),
    COLUMN("gaps", "blocked", BLOCKED, FORM_VALUE, 0),
    COLUMN("gaps", "preempt", PREEMPTED, FORM_VALUE, 0),
    COLUMN("gaps", "throttle", THROTTLED, FORM_VALUE, 0),
    COLUMN("slices", "/s", SLICES, FORM_RATE, 0),
    COLUMN("slices", "max", SLICE_MAX, FORM_VALUE, 3),
    COLUMN("queued", "/slice", QUEUED, FORM_PER_SLICE, 2),
    COLUMN("steals", "/s", STEALS, FORM_RATE, 1),
};

static const struct column worker_columns[] = {
    COLUMN("time in", "fibers", RUN, FORM_SHARE, 0),
    COLUMN("time in", "sched", SCHEDULER, FORM_SHARE, 0),
    COLUMN("time in", "idle", IDLE, FORM_SHARE, 0),
    COLUMN("gaps", "blocked", BLOCKED, FORM_VALUE, 0),
    COLUMN("gaps", "preempt", PREEMPTED, FORM_VALUE, 0),
    COLUMN("gaps", "throttle", THROTTLED, FORM_VALUE, 0),
    COLUMN("per second", "slices", SLICES, FORM_RATE, 3),
    COLUMN("per second", "steals", STEALS, FORM_RATE, 0),
    COLUMN("per second", "parks", PARKS, FORM_RATE, 1),
    COLUMN("per second", "polls", IO_POLLS, FORM_RATE, 2),
    COLUMN("queue", "len", QUEUE_LEN, FORM_VALUE, 0),
};

/* Where this mode cannot fill a column, shows the nearest thing that it can. */
static void substitute(struct column *column, const struct row *totals)
{
    const int64_t *values = totals->values;

    if (column->metric == METRIC_SLICE_P99 && values[METRIC_SLICE_P99] < 0 &&
        values[METRIC_SLICE_MAX] >= 0)
        *column = (struct column)COLUMN("slices", "max", SLICE_MAX, FORM_VALUE, 1);
    if (column->form == FORM_PER_SLICE && values[METRIC_SLICES] < 0 && values[METRIC_QUEUED] >= 0)
        *column = (struct column)COLUMN("queued", "time", QUEUED, FORM_VALUE, 2);
}

/* Headed by the metric's own name, over two lines if it has two parts. */
static struct column column_for(enum metric metric)
{
    struct column column = {.metric = metric, .form = FORM_VALUE, .is_sort_key = true};
    const char *name = metric_table[metric].name;
    const char *split = strchr(name, '.') ? strchr(name, '.') : strchr(name, '_');

    if (split && strcmp(split, "_ns") != 0) {
        snprintf(column.band, sizeof column.band, "%.*s", (int)strcspn(name, "_"), name);
        name = split + 1;
    }
    snprintf(column.heading, sizeof column.heading, "%.*s", (int)strcspn(name, "_"), name);
    return column;
}

size_t columns_choose(const struct snapshot *snapshot, enum report_by by, enum metric sort,
                      struct column columns[COLUMNS_MAX])
{
    static const struct {
        const struct column *columns;
        size_t count;
    } layouts[] = {
        [BY_GROUP] = {group_columns, ARRAY_SIZE(group_columns)},
        [BY_FIBER] = {fiber_columns, ARRAY_SIZE(fiber_columns)},
        [BY_WORKER] = {worker_columns, ARRAY_SIZE(worker_columns)},
    };
    bool needs_sort_key = metric_table[sort].scope & snapshot_scope(by);
    size_t count = layouts[by].count;

    for (size_t i = 0; i < count; i++) {
        struct column *column = &columns[i];

        *column = layouts[by].columns[i];
        if (column->metric != sort || column->form == FORM_PER_SLICE)
            substitute(column, &snapshot->totals);
        /* A mean does not rise with its sum, so it would not explain the order. */
        if (needs_sort_key && column->metric == sort && column->form != FORM_PER_SLICE) {
            column->is_sort_key = true;
            column->expendable = 0;
            needs_sort_key = false;
        }
    }
    if (needs_sort_key)
        columns[count++] = column_for(sort);
    return count;
}

static bool is_notable_gap(enum metric metric, const struct row *row, int64_t period_ns)
{
    double gap_ns = (double)row->values[metric];

    return (metric == METRIC_BLOCKED || metric == METRIC_PREEMPTED || metric == METRIC_THROTTLED) &&
           gap_ns >= NOTABLE_SHARE_OF_RUN * (double)row->values[METRIC_RUN] &&
           gap_ns >= NOTABLE_SHARE_OF_PERIOD * (double)period_ns;
}

static struct figure figure_of(const struct column *column, double value)
{
    enum metric_kind kind = metric_table[column->metric].kind;

    if (column->form == FORM_SHARE)
        return units_percent(value);
    if (column->form == FORM_RATE)
        return units_rate(value * NS_PER_S);
    return kind == KIND_COUNT || kind == KIND_LEVEL ? units_count(value) : units_duration(value);
}

double columns_value(const struct column *column, const struct row *row,
                     const struct snapshot *snapshot)
{
    int64_t value = row->values[column->metric];
    int64_t divisor = column->form == FORM_VALUE       ? 1
                      : column->form == FORM_PER_SLICE ? row->values[METRIC_SLICES]
                                                       : snapshot->duration_ns;

    return value < 0 || divisor <= 0 ? UNKNOWN : (double)value / (double)divisor;
}

/* How far the bounds reach from the value, as a share of it. */
static double reach_of(const struct row *row, enum metric metric)
{
    struct bounds bounds = row->bounds[metric];
    double value = (double)row->values[metric];

    return bounds.high ? (double)(bounds.high - bounds.low) / 2 / value : 0;
}

struct cell columns_cell(const struct column *column, const struct row *row,
                         const struct snapshot *snapshot)
{
    struct cell cell = {.text = "-", .style = STYLE_FAINT};
    metric_set inputs = METRIC_BIT(column->metric);
    double value = columns_value(column, row, snapshot);

    if (column->form == FORM_STATE) {
        const char *state = fiber_state_words[row->state];

        snprintf(cell.text, sizeof cell.text, "%s", state ? state : "");
        return cell;
    }
    if (column->form == FORM_PER_SLICE)
        inputs |= METRIC_BIT(METRIC_SLICES);
    if (value < 0) {
        cell.is_unknown = true;
        return cell;
    }

    double reach = hypot(reach_of(row, column->metric),
                         column->form == FORM_PER_SLICE ? reach_of(row, METRIC_SLICES) : 0);
    cell.estimates = reach > MARKED_REACH ? inputs : 0;
    snprintf(cell.text, sizeof cell.text, "%s%s", cell.estimates ? "~" : "",
             figure_of(column, value).text);
    if (value > 0)
        cell.style = is_notable_gap(column->metric, row, snapshot->duration_ns) ? STYLE_WARNING
                                                                                : STYLE_PLAIN;
    return cell;
}
