#include "top/detail.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "output/dump/dump_write.h"
#include "output/units.h"
#include "output/words.h"

#define LABEL_COLUMNS 10
#define FIGURE_COLUMNS 7
#define HALF_COLUMNS_MIN 38
#define HALF_COLUMNS_MAX 70
#define GUTTER_COLUMNS 3
#define HISTOGRAM_LINES_MAX 10
#define OF_GROUP "of its whole group"

struct detail {
    const struct snapshot *snapshot;
    const struct row *fiber, *group; /* NULL if this period has none */
};

struct item {
    const char *label;
    enum metric metric;
    enum ink ink;
};

static const struct row *find_row(const struct rows *rows, uint64_t id, const char *name)
{
    const struct row *found = NULL;

    vec_each (row, &rows->shown) {
        /* An id may have gone to a later fiber. */
        if (row->id == id && grid_is_same_name(row->name, name) &&
            (!found || row->state != FIBER_DONE))
            found = row;
    }
    return found;
}

static struct cell cell_of(const struct detail *detail, const struct row *row, enum metric metric)
{
    return columns_cell(&(struct column){.metric = metric}, row, detail->snapshot);
}

/* A figure that does not fit is left out, since a part of it would read as another figure. */
static void draw_figure(struct canvas *canvas, struct cell cell)
{
    if (canvas_room(canvas) < FIGURE_COLUMNS)
        return;
    canvas_format(canvas, cell.style == STYLE_FAINT ? INK_FAINT : INK_PLAIN, "%*s", FIGURE_COLUMNS,
                  cell.text);
}

/* Ends a line. The bar may have a scale of its own, on which 1 is full. */
static void draw_share(struct canvas *canvas, enum ink ink, double share, double length,
                       bool is_estimate)
{
    struct cell cell = {.style = share > 0 ? STYLE_PLAIN : STYLE_FAINT};

    snprintf(cell.text, sizeof cell.text, "%s%s", is_estimate ? "~" : "",
             units_percent(share).text);
    draw_figure(canvas, cell);
    canvas->x++;
    canvas_bar(canvas, ink, (int)lround(fmin(length, 1) * canvas_room(canvas)));
    canvas_newline(canvas);
}

static void draw_time(const struct detail *detail, const struct row *row, struct item item,
                      int64_t whole_ns, struct canvas *canvas)
{
    struct cell cell = cell_of(detail, row, item.metric);
    double share = (double)row->values[item.metric] / (double)MAX(whole_ns, 1);

    canvas_format(canvas, INK_PLAIN, "  %-*s", LABEL_COLUMNS, item.label);
    draw_figure(canvas, cell);
    if (cell.is_unknown)
        canvas_newline(canvas);
    else
        draw_share(canvas, item.ink, share, share, cell.estimates);
}

static void draw_times(const struct detail *detail, struct canvas *canvas)
{
    static const struct item items[] = {
        {"on a CPU", METRIC_CPU, INK_CPU},        {"blocked", METRIC_BLOCKED, INK_GAP},
        {"preempted", METRIC_PREEMPTED, INK_GAP}, {"throttled", METRIC_THROTTLED, INK_GAP},
        {"queued", METRIC_QUEUED, INK_SCHEDULER}, {"parked", METRIC_PARKED, INK_WAIT},
    };

    canvas_section(canvas, "Time", "");
    for (size_t i = 0; i < ARRAY_SIZE(items); i++)
        draw_time(detail, detail->fiber, items[i], detail->snapshot->duration_ns, canvas);
}

static void draw_counts(const struct detail *detail, struct canvas *canvas)
{
    static const struct {
        const char *label;
        enum metric metric;
    } items[] = {
        {"slices", METRIC_SLICES},
        {"longest", METRIC_SLICE_MAX},
        {"gaps", METRIC_GAPS},
        {"longest", METRIC_GAP_MAX},
        {"steals", METRIC_STEALS},
        {"migrations", METRIC_MIGRATIONS},
        {"cut short", METRIC_PREEMPTIONS},
    };

    canvas_section(canvas, "Scheduling", "");
    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        canvas_format(canvas, INK_PLAIN, "  %-*s", LABEL_COLUMNS, items[i].label);
        draw_figure(canvas, cell_of(detail, detail->fiber, items[i].metric));
        if (i % 2 || i + 1 == ARRAY_SIZE(items) ||
            canvas_room(canvas) < 2 + LABEL_COLUMNS + FIGURE_COLUMNS)
            canvas_newline(canvas);
    }
}

/* UNKNOWN if no reason is measured. */
static int64_t sum_waits(const struct row *row)
{
    int64_t sum = UNKNOWN;

    for (enum metric metric = METRIC_PARKED_IO; row && metric <= METRIC_PARKED_OTHER; metric++) {
        if (row->values[metric] >= 0)
            sum = MAX(sum, 0) + row->values[metric];
    }
    return sum;
}

static void draw_waits(const struct detail *detail, struct canvas *canvas)
{
    /* Samples alone can see a fiber's sleep in a system call, but no other reason. */
    bool is_own =
        detail->fiber && detail->fiber->values[METRIC_PARKED] >= 0 && sum_waits(detail->fiber) >= 0;
    const struct row *row = is_own ? detail->fiber : detail->group;
    int64_t sum_ns = sum_waits(row);

    canvas_section(canvas, "Wait reasons", is_own || sum_ns < 0 ? "" : OF_GROUP);
    if (!row || sum_ns <= 0) {
        canvas->x += 2;
        canvas_paragraph(canvas, INK_FAINT, sum_ns < 0 ? "- not measured" : "never parked");
        return;
    }
    for (enum metric metric = METRIC_PARKED_IO; metric <= METRIC_PARKED_OTHER; metric++) {
        struct item item = {strchr(metric_table[metric].name, '.') + 1, metric, INK_WAIT};

        if (row->values[metric] != 0)
            draw_time(detail, row, item, sum_ns, canvas);
    }
}

static void draw_buckets(const struct distribution *lengths, bool is_estimate,
                         struct canvas *canvas)
{
    double sums[HISTOGRAM_LINES_MAX] = {0}, total = 0, most = 0;
    int first = HISTOGRAM_BUCKETS, last = 0, step = 1;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (lengths->weights[i] > 0) {
            first = MIN(first, i);
            last = i;
        }
    }
    while (last / step - first / step >= HISTOGRAM_LINES_MAX)
        step *= 2;
    for (int i = first; i <= last; i++) {
        double *sum = &sums[i / step - first / step];

        *sum += lengths->weights[i];
        total += lengths->weights[i];
        most = fmax(most, *sum);
    }
    for (int line = first / step; total > 0 && line <= last / step; line++) {
        double sum = sums[line - first / step];

        canvas_format(canvas, INK_PLAIN, "  %5s - %-5s",
                      units_duration((double)distribution_bucket_start_ns(line * step)).text,
                      units_duration((double)distribution_bucket_start_ns((line + 1) * step)).text);
        draw_share(canvas, INK_CPU, sum / total, sum / most, is_estimate);
    }
}

static void draw_histogram(const struct detail *detail, struct canvas *canvas)
{
    const struct row *group = detail->group;

    canvas_section(canvas, "Slice lengths", OF_GROUP);
    if (!group || !group->slice_lengths) {
        canvas->x += 2;
        canvas_paragraph(canvas, INK_FAINT,
                         detail->snapshot->is_summary
                             ? "- no slice was timed"
                             : "- no slice was timed; t shows the whole run");
        return;
    }
    draw_buckets(group->slice_lengths, cell_of(detail, group, METRIC_SLICE_P50).estimates, canvas);
    canvas_format(canvas, INK_FAINT, "  p50 %s, p99 %s, longest %s",
                  cell_of(detail, group, METRIC_SLICE_P50).text,
                  cell_of(detail, group, METRIC_SLICE_P99).text,
                  cell_of(detail, group, METRIC_SLICE_MAX).text);
    canvas_newline(canvas);
}

static void draw_frame(const char *prefix, const struct dump_frame *frame, struct canvas *canvas)
{
    int place_x = MIN(canvas->right / 2, HALF_COLUMNS_MAX) + 2;

    canvas_format(canvas, INK_FAINT, "  %s", prefix);
    canvas_name(canvas, INK_PLAIN, frame->function,
                frame->file ? canvas_room(canvas) * 2 / 3 : canvas_room(canvas));
    if (frame->file) {
        AUTO_FREE char *place = xasprintf("%s:%" PRId64, frame->file, frame->line);

        canvas->x = MAX(canvas->x + 2, place_x);
        canvas_name(canvas, INK_FAINT, place, canvas_room(canvas));
    }
    canvas_newline(canvas);
}

static void draw_stack(const struct fiber_stack *stack, struct canvas *canvas)
{
    const struct dump_traits *traits = fiber_stack_traits(stack);
    const char *wait = traits ? traits->reason ?: dump_wait_keys[traits->phase] : NULL;
    AUTO_FREE char *remark = wait ? xasprintf("waiting: %s", wait) : xstrdup("");
    const char *note = stack->remark[0] || !traits ? NULL : dump_stack_notes[traits->stack_status];

    canvas_section(canvas, "Stack", remark);
    if (stack->remark[0]) {
        canvas->x += 2;
        canvas_paragraph(canvas, INK_FAINT, stack->remark);
    }
    for (size_t i = 0; traits && i < traits->frame_count; i++)
        draw_frame("", traits->frames[i], canvas);
    if (note) {
        canvas_format(canvas, INK_FAINT, "  (%s)", note);
        canvas_newline(canvas);
    }
    if (traits && traits->creator)
        draw_frame("created by ", traits->creator, canvas);
}

static void draw_title(const struct view *view, const struct detail *detail, struct canvas *canvas)
{
    const char *state = detail->fiber ? fiber_state_words[detail->fiber->state] : NULL;

    canvas_text(canvas, INK_FAINT, "Groups › ");
    canvas_name(canvas, INK_PLAIN, view->fiber_group, canvas_room(canvas) / 2);
    canvas_text(canvas, INK_FAINT, " › ");
    canvas_format(canvas, INK_ACCENT, "fiber %" PRIu64, view->stack.fiber);
    canvas_format(canvas, INK_PLAIN, "  %s", state ?: "");
    canvas_newline(canvas);
    if (!detail->fiber)
        canvas_paragraph(canvas, INK_WARNING,
                         detail->snapshot->is_summary
                             ? "It has ended, and its row has made room for others."
                             : "It was not seen in this interval; t shows the whole run.");
}

void detail_draw(const struct view *view, struct canvas *canvas)
{
    struct detail detail = {
        .snapshot = view->snapshot,
        .fiber = find_row(&view->snapshot->fibers, view->stack.fiber, view->fiber_group),
        .group = find_row(&view->snapshot->groups, 0, view->fiber_group),
    };
    int half = MIN((canvas_room(canvas) - GUTTER_COLUMNS) / 2, HALF_COLUMNS_MAX);

    draw_title(view, &detail, canvas);

    struct canvas left = *canvas, right = *canvas;
    if (half >= HALF_COLUMNS_MIN) {
        left.right = half + 1;
        right.x = right.left = half + GUTTER_COLUMNS;
        right.right = right.left + half;
    }
    if (detail.fiber) {
        draw_times(&detail, &left);
        canvas_newline(&left);
        draw_counts(&detail, &left);
        canvas_newline(&left);
    }
    if (half < HALF_COLUMNS_MIN)
        right.y = left.y;
    draw_waits(&detail, &right);
    canvas_newline(&right);
    draw_histogram(&detail, &right);
    canvas_newline(&right);
    canvas->y = MAX(left.y, right.y);
    draw_stack(&view->stack, canvas);
}
