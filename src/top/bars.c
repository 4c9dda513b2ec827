#include "top/bars.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/compare.h"
#include "output/report/columns.h"

#define FIGURE_COLUMNS 7
#define BAR_COLUMNS_MIN 10
#define BAR_COLUMNS_MAX 100
#define GUTTER_COLUMNS 2

static const struct {
    const char *heading;
    enum metric metric;
    enum ink ink;
} parts[] = {
    {"fibers", METRIC_CPU, INK_CPU},
    {"gaps", METRIC_OFFCPU, INK_GAP},
    {"sched", METRIC_SCHEDULER, INK_SCHEDULER},
    {"idle", METRIC_IDLE, INK_IDLE},
};

#define PART_COUNT ((int)ARRAY_SIZE(parts))

struct panel {
    const struct snapshot *snapshot;
    int id_width, bar_width;
    int figure_count; /* of `parts`, from the first */
};

static int by_tid(const void *left, const void *right)
{
    return COMPARE((*(const struct row *const *)left)->id, (*(const struct row *const *)right)->id);
}

static int by_run_time(const void *left, const void *right)
{
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;

    return COMPARE(b->values[METRIC_RUN], a->values[METRIC_RUN]) ?: by_tid(left, right);
}

/* Time that nothing measured stays blank. */
static void draw_worker(const struct panel *panel, const struct row *worker, struct canvas *canvas)
{
    double share = 0;

    canvas_format(canvas, INK_PLAIN, "%*" PRIu64 " ", panel->id_width, worker->id);

    int start = canvas->x;
    for (int i = 0; i < PART_COUNT; i++) {
        struct column column = {.metric = parts[i].metric, .form = FORM_SHARE};

        share += fmax(columns_value(&column, worker, panel->snapshot), 0);
        canvas_bar(canvas, parts[i].ink,
                   start + (int)lround(fmin(share, 1) * panel->bar_width) - canvas->x);
    }
    canvas->x = start + panel->bar_width;
    for (int i = 0; i < panel->figure_count; i++) {
        struct column column = {.metric = parts[i].metric, .form = FORM_SHARE};
        struct cell cell = columns_cell(&column, worker, panel->snapshot);

        canvas_format(canvas, cell.style == STYLE_FAINT ? INK_FAINT : INK_PLAIN, "%*s",
                      FIGURE_COLUMNS, cell.text);
    }
}

/* Above the figures if each part has one, and else as a key to the bars. */
static void draw_heading(const struct panel *panel, size_t shown, struct canvas *canvas)
{
    size_t count = panel->snapshot->workers.shown.count;
    int figures_x = panel->id_width + 1 + panel->bar_width;

    canvas_text(canvas, INK_ACCENT, "Workers");
    if (shown < count)
        canvas_format(canvas, INK_PLAIN, " %zu busiest of %zu ", shown, count);
    else
        canvas_format(canvas, INK_PLAIN, " %zu ", count);
    for (int i = 0; i < PART_COUNT; i++) {
        canvas->x++;
        canvas_bar(canvas, parts[i].ink, 1);
        canvas_format(canvas, INK_FAINT, " %s ", parts[i].heading);
    }
    if (panel->figure_count == PART_COUNT && canvas->x <= figures_x) {
        canvas->x = figures_x;
        for (int i = 0; i < PART_COUNT; i++)
            canvas_format(canvas, INK_FAINT, "%*s", FIGURE_COLUMNS, parts[i].heading);
    }
    canvas_newline(canvas);
}

void bars_draw(const struct snapshot *snapshot, struct canvas *canvas)
{
    int count = (int)snapshot->workers.shown.count, room = canvas->bottom - canvas->y - 1;
    struct panel panel = {.snapshot = snapshot};

    if (count == 0 || room < 1)
        return;

    AUTO_FREE const struct row **workers = xcalloc(count, sizeof *workers);
    for (int i = 0; i < count; i++) {
        int id_width = snprintf(NULL, 0, "%" PRIu64, snapshot->workers.shown.items[i].id);

        workers[i] = &snapshot->workers.shown.items[i];
        panel.id_width = MAX(panel.id_width, id_width);
    }

    int line_width = canvas_room(canvas) + GUTTER_COLUMNS,
        fixed = panel.id_width + 1 + GUTTER_COLUMNS;
    int across_max = MAX(line_width / (fixed + BAR_COLUMNS_MIN + FIGURE_COLUMNS), 1);
    int across = MIN(howmany(count, room), across_max), width = line_width / across;
    int shown = MIN(count, across * room), down = howmany(shown, across);
    bool has_all_figures = across == 1 && width - fixed >= 2 * PART_COUNT * FIGURE_COLUMNS;

    panel.figure_count = has_all_figures ? PART_COUNT : 1;
    panel.bar_width = width - fixed - panel.figure_count * FIGURE_COLUMNS;
    panel.bar_width = MAX(MIN(panel.bar_width, BAR_COLUMNS_MAX), 0);
    qsort(workers, count, sizeof(const struct row *), by_run_time);
    qsort(workers, shown, sizeof(const struct row *), by_tid);
    draw_heading(&panel, shown, canvas);
    for (int i = 0; i < shown; i++) {
        struct canvas place = *canvas;

        place.y += i % down;
        place.x += i / down * width;
        draw_worker(&panel, workers[i], &place);
    }
    canvas->y += down;
}
