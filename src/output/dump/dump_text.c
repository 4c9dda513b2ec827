#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "output/dump/dump_write.h"
#include "output/short_names.h"
#include "output/style.h"
#include "output/units.h"
#include "output/width.h"
#include "output/words.h"

#define IDS_SHOWN 8
#define FUNCTION_COLUMNS 44
#define THREAD_NAME_COLUMNS 16

/* Returns the columns that it took. */
static int write_name(FILE *out, const char *name)
{
    AUTO_FREE char *printable = text_printable(name ?: "(unnamed)");

    fputs(printable, out);
    return width_of(printable);
}

static void write_header(FILE *out, const struct dump *dump, bool color)
{
    const char *separator = ": ";

    fprintf(out, "%sDump: ", style_on(STYLE_BOLD, color));
    write_name(out, dump->command);
    fprintf(out, " (pid %d)  %s", dump->pid, dump->runtime);
    if (dump->runtime_version) {
        fputc(' ', out);
        write_name(out, dump->runtime_version);
    }
    fprintf(out, "  %zu fiber%s", dump->fibers.count, text_plural(dump->fibers.count));
    for (enum fiber_state state = FIBER_RUNNING; state <= FIBER_PARKED; state++) {
        if (!dump->in_state[state])
            continue;
        fprintf(out, "%s%zu %s", separator, dump->in_state[state], fiber_state_words[state]);
        separator = ", ";
    }
    fprintf(out, "%s\n", style_off(STYLE_BOLD, color));
}

static void write_caveats(FILE *out, const struct dump *dump)
{
    if (dump->is_seen_only)
        fprintf(out,
                "This runtime's fibers cannot be listed, so these are only those seen in %s.\n",
                units_duration((double)dump->duration_ns).text);
    if (dump->in_state[FIBER_UNKNOWN])
        fputs("Some states are unknown, as the probes were off; --mode exact keeps them on.\n",
              out);
    if (dump->omission)
        fprintf(out, "%s\n", dump->omission);
    else if ((int64_t)dump->unread_fibers == UNKNOWN)
        fputs("Some fibers could not be read, and are left out.\n", out);
    else if (dump->unread_fibers)
        fprintf(out, "Up to %" PRIu64 " more could not be read, and are left out.\n",
                dump->unread_fibers);
    if (dump->lacks_workers)
        fputs("Not all workers could be read.\n", out);
}

static void write_queue(FILE *out, const struct dump_worker *worker)
{
    if (worker->queue_len < 0)
        fputc('-', out);
    else
        fprintf(out, "%" PRId64, worker->queue_len);
    for (int64_t i = 0; worker->queue && i < MIN(worker->queue_len, IDS_SHOWN); i++)
        fprintf(out, "%s %" PRIu64, i ? "" : ":", worker->queue[i]);
    fputs(worker->queue && worker->queue_len > IDS_SHOWN ? " …\n" : "\n", out);
}

static void write_workers(FILE *out, const struct dump *dump, bool color)
{
    int id_columns = 5;
    struct short_names names = {0};

    if (!dump->workers.count)
        return;
    vec_each (worker, &dump->workers) {
        id_columns = MAX(id_columns, snprintf(NULL, 0, "%" PRIu64, worker->fiber));
        short_names_add(&names, worker->name ?: "");
    }
    fprintf(out, "\n%s%7s  %-*s  %*s  queue%s\n", style_on(STYLE_FAINT, color), "worker",
            THREAD_NAME_COLUMNS, "name", id_columns, "fiber", style_off(STYLE_FAINT, color));
    vec_each (worker, &dump->workers) {
        const char *name = short_names_fit(&names, worker->name ?: "", THREAD_NAME_COLUMNS);
        char fiber[24] = "-";

        if (worker->fiber)
            snprintf(fiber, sizeof fiber, "%" PRIu64, worker->fiber);
        fprintf(out, "%7d  %s%*s  %*s  ", worker->tid, name, THREAD_NAME_COLUMNS - width_of(name),
                "", id_columns, fiber);
        write_queue(out, worker);
    }
    short_names_release(&names);
}

static void write_frame(FILE *out, const char *prefix, const struct dump_frame *frame, bool color)
{
    int columns = fprintf(out, "    %s", prefix);

    columns += write_name(out, frame->function);
    if (frame->file) {
        fprintf(out, "%*s  %s", MAX(FUNCTION_COLUMNS - columns, 0), "",
                style_on(STYLE_FAINT, color));
        write_name(out, frame->file);
        if (frame->line)
            fprintf(out, ":%" PRId64, frame->line);
        fputs(style_off(STYLE_FAINT, color), out);
    }
    fputc('\n', out);
}

static void write_title(FILE *out, const struct dump_cluster *cluster, bool color)
{
    const struct dump_traits *traits = cluster->traits;
    const char *wait = dump_wait_keys[traits->phase];

    fprintf(out, "\n%s%zu fiber%s  ", style_on(STYLE_BOLD, color), cluster->count,
            text_plural(cluster->count));
    write_name(out, traits->name);
    fprintf(out, "  %s", fiber_state_words[dump_state(traits->phase)] ?: "state unknown");
    if (wait)
        fprintf(out, ": %s", wait);
    if (traits->reason && strcmp(traits->reason, wait ?: "") != 0) {
        fputs(" (", out);
        write_name(out, traits->reason);
        fputc(')', out);
    }
    fprintf(out, "%s\n", style_off(STYLE_BOLD, color));
}

static void write_ids(FILE *out, const struct dump_cluster *cluster)
{
    uint64_t parent = cluster->fibers[0].parent;

    fprintf(out, "  id%s", text_plural(cluster->count));
    for (size_t i = 0; i < cluster->count; i++) {
        const struct dump_fiber *fiber = &cluster->fibers[i];

        if (fiber->parent != parent)
            parent = 0;
        if (i >= IDS_SHOWN)
            continue;
        fprintf(out, "%s %" PRIu64, i ? "," : "", fiber->id);
        if (fiber->worker)
            fprintf(out, " on worker %d", fiber->worker);
    }
    if (cluster->count > IDS_SHOWN)
        fprintf(out, " and %zu more", cluster->count - IDS_SHOWN);
    if (parent)
        fprintf(out, "; parent %" PRIu64, parent);
    fputc('\n', out);
}

const char *const dump_stack_notes[] = {
    [STACK_TRUNCATED] = "outer frames are missing",
    [STACK_RUNNING] = "no stack while it runs; fiberprof profile samples those",
    [STACK_CHANGING] = "no stack: it kept changing while it was read",
    [STACK_UNAVAILABLE] = "no stack: it could not be read",
};

static void write_stack(FILE *out, const struct dump_traits *traits, bool color)
{
    const char *note = dump_stack_notes[traits->stack_status];

    for (size_t i = 0; i < traits->frame_count; i++)
        write_frame(out, "", traits->frames[i], color);
    if (note)
        fprintf(out, "    (%s)\n", note);
    if (traits->creator)
        write_frame(out, "created by ", traits->creator, color);
}

void dump_write_text(FILE *out, const struct dump *dump, size_t top, bool color)
{
    size_t shown = MIN(top ?: SIZE_MAX, dump->clusters.count), left = dump->fibers.count;

    write_header(out, dump, color);
    write_caveats(out, dump);
    write_workers(out, dump, color);
    for (size_t i = 0; i < shown && !ferror(out); i++) {
        const struct dump_cluster *cluster = &dump->clusters.items[i];

        write_title(out, cluster, color);
        write_ids(out, cluster);
        if (!dump->is_seen_only)
            write_stack(out, cluster->traits, color);
        left -= cluster->count;
    }
    if (left)
        fprintf(out, "\n%zu more fiber%s; --top 0 shows all\n", left, text_plural(left));
    if (!dump->fibers.count && (dump->filter.fiber || dump->filter.group.text))
        fputs("\nNo fiber matches; leave out --fiber and --group to see all.\n", out);
}
