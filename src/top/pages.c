#include "top/pages.h"

#include <inttypes.h>
#include <sys/param.h>

#include "output/report/finding_words.h"
#include "output/short_names.h"

#define TERM_COLUMNS 18

struct term {
    const char *name, *meaning;
};

static void draw_subject(const struct snapshot *snapshot, const struct finding *finding,
                         int subject_width, struct canvas *canvas)
{
    struct short_names names = short_names_of(snapshot);

    canvas_format(canvas, finding->is_critical ? INK_CRITICAL : INK_WARNING, "%s %s ",
                  finding_severity(finding->is_critical), finding_table[finding->kind].name);
    canvas_text(canvas, INK_BOLD, short_names_fit(&names, finding->subject, MAX(subject_width, 1)));
    short_names_release(&names);
    if (finding->subject_type == SUBJECT_WORKER)
        canvas_format(canvas, INK_PLAIN, " (tid %" PRIu64 ")", finding->tid);
}

void pages_draw_finding(const struct snapshot *snapshot, const struct finding *finding,
                        struct canvas *canvas)
{
    AUTO_FREE char *message = finding_message(finding);

    draw_subject(snapshot, finding, canvas_room(canvas) / 4, canvas);
    canvas_format(canvas, INK_PLAIN, ": %s", message);
    canvas_newline(canvas);
}

void pages_draw_findings(const struct snapshot *snapshot, struct canvas *canvas)
{
    canvas_section(canvas, "Findings", "");
    if (!snapshot->findings.count) {
        canvas_paragraph(canvas, INK_FAINT,
                         snapshot->is_summary ? "None so far."
                                              : "None in this interval; t shows the whole run.");
        return;
    }
    const struct finding *end = snapshot->findings.items + snapshot->findings.count;
    vec_each (finding, &snapshot->findings) {
        AUTO_FREE char *message = finding_message(finding);

        draw_subject(snapshot, finding, canvas_room(canvas) / 2, canvas);
        if (finding->location)
            canvas_format(canvas, INK_FAINT, " (%s)", finding->location);
        canvas_newline(canvas);
        canvas->x += 2;
        canvas_paragraph(canvas, INK_PLAIN, message);
        if (finding + 1 < end && finding[1].kind == finding->kind)
            continue;
        if (finding->advice) {
            canvas->x += 2;
            canvas_paragraph(canvas, INK_BOLD, finding->advice);
        }
        canvas_newline(canvas);
    }
}

static void draw_terms(const char *title, const struct term *terms, size_t count,
                       struct canvas *canvas)
{
    canvas_section(canvas, title, "");
    for (size_t i = 0; i < count; i++) {
        canvas_format(canvas, INK_BOLD, "  %-*s", TERM_COLUMNS - 2, terms[i].name);
        if (canvas_room(canvas) < TERM_COLUMNS) {
            canvas_newline(canvas);
            canvas->x += 4;
        }
        canvas_paragraph(canvas, INK_PLAIN, terms[i].meaning);
    }
}

void pages_draw_help(struct canvas *canvas)
{
    static const struct term keys[] = {
        {"Up Down j k", "move; also PgUp, PgDn, Home and End"},
        {"Left Right < >", "sort by another column"},
        {"r", "reverse the order"},
        {"/", "filter by name or id; Enter keeps it, Esc clears it"},
        {"Enter, Esc", "open a group's fibers, then one fiber; go back"},
        {"g f w", "groups, all fibers, workers"},
        {"!", "all findings, with advice"},
        {"s", "sample the open fiber's stack"},
        {"t", "the last interval, or the whole run"},
        {"Space p", "pause the screen; measuring goes on"},
        {"q", "quit"},
    };
    static const struct term words[] = {
        {"group", "all fibers of one name"},
        {"worker", "a thread that runs fibers"},
        {"slice", "one stay of a fiber on a worker"},
        {"gap", "time within a slice in which the worker was off the CPU: blocked in the kernel, "
                "preempted by another thread, or throttled by a CPU quota"},
        {"queued", "ready to run, and waiting for a worker"},
        {"cost", "what measuring takes from the target"},
        {"~ and -", "uncertain by over 10%; not measured, or too uncertain"},
    };

    draw_terms("Keys", keys, ARRAY_SIZE(keys), canvas);
    draw_terms("Words", words, ARRAY_SIZE(words), canvas);
}
