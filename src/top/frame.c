#include "top/frame.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "output/report/report_text.h"
#include "output/width.h"
#include "top/bars.h"
#include "top/detail.h"
#include "top/grid_draw.h"
#include "top/pages.h"

/* The bars and the foot each get a share of the lines beyond these. */
#define TABLE_LINES_MIN 6
#define NOTES_MAX 8

struct hint {
    const char *key, *action;
};

/* On a narrow terminal, the pid and runtime go first, then the period, and the cost last. */
static void draw_title(const struct view *view)
{
    const struct snapshot *snapshot = view->snapshot;
    struct canvas canvas = canvas_for_lines(0, 1);
    AUTO_FREE char *period = snapshot->duration_ns ? report_text_period(snapshot) : xstrdup("");
    AUTO_FREE char *when = xasprintf("%s%s", snapshot->is_summary ? "whole run  " : "", period);
    AUTO_FREE char *what = xasprintf("  pid %d  %s %s", snapshot->pid, snapshot->runtime,
                                     snapshot->runtime_version ?: "");

    if (view->is_paused) {
        canvas_text(&canvas, INK_SORT_KEY, " PAUSED ");
        canvas.x++;
    }
    canvas_name(&canvas, INK_BOLD, snapshot->command, canvas_room(&canvas));
    if (width_of(what) + 1 + width_of(when) <= canvas_room(&canvas))
        canvas_text(&canvas, INK_PLAIN, what);

    const char *rest = when;
    while (rest && (int)strlen(rest) >= canvas_room(&canvas))
        rest = strstr(rest, "  ") ? strstr(rest, "  ") + 2 : NULL;
    if (rest) {
        canvas.x = canvas.right - (int)strlen(rest);
        canvas_text(&canvas, INK_PLAIN, rest);
    }
}

static void draw_hint(struct hint hint, struct canvas *canvas)
{
    if ((int)(strlen(hint.key) + 1 + strlen(hint.action)) > canvas_room(canvas))
        return;
    canvas_text(canvas, INK_ACCENT, hint.key);
    canvas_format(canvas, INK_PLAIN, " %s", hint.action);
    canvas->x += 2;
}

static void draw_keys(struct view *view)
{
    const struct grid *grid = view_grid(view);
    const struct hint hints[] = {
        {"q", "quit"},
        {"?", "help"},
        {"Esc", grid && grid->filter[0]     ? "unfilter"
                : view->page != PAGE_GROUPS ? "back"
                                            : NULL},
        {"Enter", view->page < PAGE_WORKERS ? "open" : NULL},
        {"<>", grid ? "sort" : NULL},
        {"/", grid ? "filter" : NULL},
        {"s", view->page == PAGE_FIBER ? "sample stack" : NULL},
        {"Space", view->is_paused ? "resume" : "pause"},
        {"t", view->is_whole_run ? "interval" : "whole run"},
        {"j k", grid ? NULL : "scroll"},
        {"w", view->page == PAGE_GROUPS ? "workers" : NULL},
        {"f", view->page == PAGE_GROUPS ? "fibers" : NULL},
    };
    struct canvas canvas = canvas_for_lines(LINES - 1, LINES);

    if (grid && view->is_typing) {
        canvas_text(&canvas, INK_ACCENT, "Filter: ");
        canvas_text(&canvas, INK_PLAIN, grid->filter);
        canvas_text(&canvas, INK_SELECTED, " ");
        canvas.x += 2;
        draw_hint((struct hint){"Enter", "keep"}, &canvas);
        draw_hint((struct hint){"Esc", "clear"}, &canvas);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
        if (hints[i].action)
            draw_hint(hints[i], &canvas);
    }
}

/* Lines on losses, rough estimates and the collector, as a report has them. */
static char *write_notes(const struct view *view)
{
    struct memstream stream;
    FILE *out = memstream_open(&stream);

    if (view->notice[0])
        fprintf(out, "%s\n", view->notice);
    report_text_write_notes(out, view->snapshot);
    return memstream_close(&stream);
}

static void draw_findings(const struct snapshot *snapshot, struct canvas *canvas)
{
    char remark[48];

    snprintf(remark, sizeof remark, "%zu, ! explains", snapshot->findings.count);
    canvas_section(canvas, "Findings", remark);
    vec_each (finding, &snapshot->findings) {
        if (canvas->y < canvas->bottom)
            pages_draw_finding(snapshot, finding, canvas);
    }
}

/* Draws upwards from `bottom`, and returns its own top. The findings make way for the notes, which
 * say how far the figures can be trusted. */
static int draw_foot(const struct view *view, int bottom)
{
    char *text = write_notes(view), *rest = text, *notes[NOTES_MAX];
    int room = MAX((LINES - TABLE_LINES_MIN) / 3, 0), note_count = 0, finding_lines = 0;

    while (note_count < MIN(room, NOTES_MAX) && rest && rest[0])
        notes[note_count++] = strsep(&rest, "\n");
    if (view->page < PAGE_FIBER && view->snapshot->findings.count)
        finding_lines = (int)MIN(view->snapshot->findings.count + 1, (size_t)(room - note_count));

    struct canvas canvas = canvas_for_lines(bottom - note_count - finding_lines, bottom);
    for (int i = 0; i < note_count; i++) {
        canvas_text(&canvas, strncmp(notes[i], "GC:", 3) == 0 ? INK_PLAIN : INK_WARNING, notes[i]);
        canvas_newline(&canvas);
    }
    draw_findings(view->snapshot, &canvas);
    free(text);
    return canvas.top;
}

static void draw_table(struct view *view, struct canvas *canvas)
{
    int room = (LINES - TABLE_LINES_MIN) / 3 + 1;
    struct canvas bars = canvas_for_lines(canvas->y, canvas->y + room);

    if (view->page != PAGE_WORKERS && room > 1) {
        bars_draw(view->snapshot, &bars);
        view->bars_lines = MIN(MAX(view->bars_lines, bars.y - bars.top), room);
        canvas->y += view->bars_lines;
    }
    view->page_lines = MAX(canvas->bottom - canvas->y - 4, 1);
    grid_draw(view_grid(view), canvas);
}

/* Returns how many lines the page has. */
static int draw_document(const struct view *view, struct canvas canvas)
{
    int start = canvas.y;

    if (view->page == PAGE_FIBER)
        detail_draw(view, &canvas);
    else if (view->page == PAGE_FINDINGS)
        pages_draw_findings(view->snapshot, &canvas);
    else
        pages_draw_help(&canvas);
    return canvas.y - start;
}

static void draw_scrolled(struct view *view, struct canvas *canvas)
{
    struct canvas nowhere = canvas_for_lines(0, 0);
    int room = canvas->bottom - canvas->top, excess = draw_document(view, nowhere) - room;

    view->page_lines = MAX(room - 1, 1);
    view->scroll = MAX(MIN(view->scroll, excess), 0);
    canvas->y -= view->scroll;
    if (view->scroll < excess && room > 1) {
        struct canvas last = canvas_for_lines(canvas->bottom - 1, canvas->bottom);

        canvas->bottom--;
        canvas_format(&last, INK_FAINT, "▼ %d more lines", excess - view->scroll + 1);
    }
    draw_document(view, *canvas);
}

void frame_draw(struct view *view)
{
    bool has_keys = LINES > 4 || view->is_typing;

    erase();
    draw_title(view);

    struct canvas canvas = canvas_for_lines(1, draw_foot(view, LINES - has_keys));
    if (view_grid(view))
        draw_table(view, &canvas);
    else
        draw_scrolled(view, &canvas);
    if (has_keys)
        draw_keys(view);
    refresh();
}
