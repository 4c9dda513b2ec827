#include "output/report/report_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "output/report/findings_text.h"
#include "output/report/table.h"
#include "output/style.h"
#include "output/units.h"
#include "output/width.h"
#include "output/words.h"
#include "output/wrap.h"

/* The rows of the two further tables in a summary by group. */
#define SUMMARY_FIBERS 5
#define SUMMARY_WORKERS 16

#define RUNTIME_COLUMNS 20

struct page {
    FILE *out;
    const struct snapshot *snapshot;
    const struct report_options *options;
    metric_set estimates; /* those that were printed */
    bool has_unknown;
};

__attribute__((format(printf, 3, 4))) static void
write_note(const struct page *page, enum style style, const char *format, ...)
{
    va_list args;

    fputs(style_on(style, page->options->color), page->out);
    va_start(args, format);
    vfprintf(page->out, format, args);
    va_end(args);
    fprintf(page->out, "%s\n", style_off(style, page->options->color));
}

char *report_text_period(const struct snapshot *snapshot)
{
    const struct quality *quality = &snapshot->quality;
    const char *asked = mode_words[quality->mode];
    const char *done = effective_mode_words[quality->effective_mode];
    time_t start_s = snapshot->start_unix_ns / NS_PER_S;
    struct tm start = {0};
    char cost[32] = "";
    bool is_sampled =
        quality->effective_mode == EFFECTIVE_BURST || quality->effective_mode == EFFECTIVE_MIXED;

    localtime_r(&start_s, &start);
    AUTO_FREE char *mode =
        strcmp(asked, done) == 0 ? xstrdup(done) : xasprintf("%s (%s)", asked, done);
    if (isfinite(quality->overhead_pct) && quality->overhead_pct >= 0)
        snprintf(cost, sizeof cost, "  cost %s", units_percent(quality->overhead_pct / 100).text);
    return xasprintf("%02d:%02d:%02d +%s  %s%s%s", start.tm_hour, start.tm_min, start.tm_sec,
                     units_duration((double)snapshot->duration_ns).text, mode,
                     is_sampled ? ", sampled" : "", cost);
}

static void write_header(const struct page *page)
{
    const struct snapshot *snapshot = page->snapshot;
    const char *title = snapshot->is_summary ? "Summary: " : "";
    const char *version = snapshot->runtime_version;
    AUTO_FREE char *full_runtime =
        xasprintf("%s%s%s", snapshot->runtime, version ? " " : "", version ?: "");
    AUTO_FREE char *runtime = width_fit(full_runtime, RUNTIME_COLUMNS);
    AUTO_FREE char *period = report_text_period(snapshot);
    AUTO_FREE char *rest = xasprintf("  pid %d  %s  %s", snapshot->pid, runtime, period);
    AUTO_FREE char *command = width_fit(snapshot->command ?: "(unnamed)",
                                        TEXT_COLUMNS - width_of(title) - width_of(rest));
    bool color = page->options->color;

    fprintf(page->out, "%s%s%s%s%s\n", style_on(STYLE_BOLD, color), title, command,
            style_off(STYLE_BOLD, color), rest);
}

static void write_table(struct page *page, enum report_by by, size_t row_limit)
{
    static const char *const nouns[] = {
        [BY_GROUP] = "group",
        [BY_FIBER] = "fiber",
        [BY_WORKER] = "worker",
    };
    bool is_main = by == page->options->by;
    struct table_options options = {
        .by = by,
        .sort = is_main || by != BY_WORKER ? page->options->sort : METRIC_RUN,
        .color = page->options->color,
        .row_limit = row_limit,
        .has_totals = is_main || by == BY_WORKER,
    };
    struct table_result result = table_write(page->out, page->snapshot, &options);
    size_t more = result.rows_left_out;

    page->estimates |= result.estimates;
    page->has_unknown |= result.has_unknown;
    if (more > 0 && is_main)
        write_note(page, STYLE_FAINT, "The total includes %zu more %s%s; --top 0 lists all.", more,
                   nouns[by], text_plural(more));
    else if (more > 0)
        write_note(page, STYLE_FAINT, "%zu more %s%s; see --by %s.", more, nouns[by],
                   text_plural(more), nouns[by]);
}

static void write_gc(struct page *page)
{
    const struct gc_figures *gc = &page->snapshot->gc;
    const struct {
        const char *label;
        int64_t value;
        struct figure (*format)(double);
    } parts[] = {
        {"cycles", gc->cycles, units_count},      {"pauses", gc->pauses, units_count},
        {"paused", gc->pause_ns, units_duration}, {"longest", gc->pause_max_ns, units_duration},
        {"marking", gc->mark_ns, units_duration}, {"sweeping", gc->sweep_ns, units_duration},
    };
    bool is_active = false;

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        is_active |= parts[i].value > 0;
    for (size_t i = 0; is_active && i < ARRAY_SIZE(parts); i++) {
        bool is_known = parts[i].value >= 0;

        page->has_unknown |= !is_known;
        fprintf(page->out, "%s %s %s%s%s", i == 0 ? "GC:" : ",", parts[i].label,
                is_known && gc->is_estimated ? "~" : "",
                is_known ? parts[i].format((double)parts[i].value).text : "-",
                i + 1 == ARRAY_SIZE(parts) ? "\n" : "");
    }
}

static void write_legend(const struct page *page)
{
    if (page->snapshot->is_summary && (page->estimates || page->has_unknown))
        write_note(page, STYLE_FAINT, "%s%s%s", page->estimates ? "~ uncertain by over 10%" : "",
                   page->estimates && page->has_unknown ? "   " : "",
                   page->has_unknown ? "- not measured, or too uncertain" : "");
}

static void write_notes(const struct page *page)
{
    const struct quality *quality = &page->snapshot->quality;

    if (quality->rough && page->snapshot->is_summary)
        write_note(page, STYLE_FAINT,
                   "Slices are so short that probes disturb them, which widens their bounds.");
    if (quality->lost > 0)
        write_note(page, STYLE_WARNING, "%" PRId64 " event%s lost: figures may be too low.",
                   quality->lost, text_plural(quality->lost));
    if (quality->unlisted_fibers > 0)
        write_note(page, STYLE_FAINT,
                   "The fiber table was full: %" PRId64 " fiber%s counted by group only.",
                   quality->unlisted_fibers, text_plural(quality->unlisted_fibers));
    if (quality->unlisted_workers > 0)
        write_note(page, STYLE_FAINT, "%" PRId64 " finished worker%s left out to make room.",
                   quality->unlisted_workers, text_plural(quality->unlisted_workers));
    if (quality->ungrouped_fibers > 0)
        write_note(page, STYLE_WARNING,
                   "The group table was full: %" PRId64 " fiber%s counted under (other).",
                   quality->ungrouped_fibers, text_plural(quality->ungrouped_fibers));
}

void report_text_write_notes(FILE *out, const struct snapshot *snapshot)
{
    struct page page = {out, snapshot, .options = &(struct report_options){0}};

    write_gc(&page);
    write_notes(&page);
}

static void write_children_hint(const struct page *page)
{
    AUTO_FREE char *sentence =
        xasprintf("This process is idle, but %s.", page->snapshot->children_hint);
    AUTO_FREE char *safe = text_printable(sentence);

    wrap_write(page->out, safe, "", STYLE_PLAIN, page->options->color);
}

/* A period in which fibers only waited for a worker gets its table too. */
void report_text_write(FILE *out, const struct snapshot *snapshot,
                       const struct report_options *options)
{
    struct page page = {.out = out, .snapshot = snapshot, .options = options};
    bool is_active = snapshot_is_active(snapshot);
    /* Whoever asks for workers, or for an order such as parked time, wants idle rows too. */
    bool wants_idle_rows = options->by == BY_WORKER
                               ? snapshot->workers.total > 0
                               : options->sort != METRIC_RUN && snapshot->groups.total > 0;

    write_header(&page);
    if (!is_active && snapshot->children_hint)
        write_children_hint(&page);
    else if (!is_active)
        write_note(&page, STYLE_PLAIN, "%s",
                   snapshot->quality.effective_mode == EFFECTIVE_EXACT
                       ? "No fiber ran."
                       : "No fiber was seen running.");
    if (is_active || wants_idle_rows)
        write_table(&page, options->by, SIZE_MAX);
    if (is_active && snapshot->is_summary && options->by == BY_GROUP) {
        if (snapshot->fibers.shown.count > 0) {
            fputc('\n', out);
            write_table(&page, BY_FIBER, SUMMARY_FIBERS);
        }
        if (snapshot->workers.shown.count > 0) {
            fputc('\n', out);
            write_table(&page, BY_WORKER, SUMMARY_WORKERS);
        }
    }
    write_gc(&page);
    write_legend(&page);
    write_notes(&page);
    findings_text_write(out, snapshot, options->color);
}
