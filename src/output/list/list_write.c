#include "output/list/list_write.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "output/json_text.h"
#include "output/style.h"
#include "output/width.h"

static const char *const headings[] = {"PID", "COMMAND", "RUNTIME", "VERSION", "CONTAINER", "POD"};

#define FIELD_COUNT ARRAY_SIZE(headings)

struct line {
    char *fields[FIELD_COUNT];
};

static const char *or_dash(const char *text)
{
    return text[0] ? text : "-";
}

static struct line line_of(const struct candidate *candidate)
{
    const struct container *container = &candidate->container;

    return (struct line){{
        xasprintf("%d", candidate->pid),
        text_printable(or_dash(candidate->command)),
        xstrdup(candidate->runtime),
        text_printable(or_dash(candidate->runtime_version)),
        xasprintf("%.*s", CONTAINER_SHORT_ID, or_dash(container->id)),
        container->pod_name[0] ? xasprintf("%s/%s", container->pod_namespace, container->pod_name)
                               : xstrdup(or_dash(container->pod_uid)),
    }};
}

static void write_line(FILE *out, const struct line *line, const int *widths)
{
    fprintf(out, "%*s", widths[0], line->fields[0]);
    for (size_t i = 1; i < FIELD_COUNT; i++)
        fprintf(out, "  %s%*s", line->fields[i],
                i + 1 < FIELD_COUNT ? widths[i] - width_of(line->fields[i]) : 0, "");
}

void list_write_text(FILE *out, const struct candidate *candidates, size_t count, bool color)
{
    AUTO_FREE struct line *lines = xcalloc(count + 1, sizeof *lines);
    int widths[FIELD_COUNT] = {0};

    for (size_t field = 0; field < FIELD_COUNT; field++)
        lines[0].fields[field] = xstrdup(headings[field]);
    for (size_t i = 0; i < count; i++)
        lines[i + 1] = line_of(&candidates[i]);
    for (size_t i = 0; i <= count; i++) {
        for (size_t field = 0; field < FIELD_COUNT; field++)
            widths[field] = MAX(widths[field], width_of(lines[i].fields[field]));
    }
    for (size_t i = 0; i <= count; i++) {
        enum style style = i == 0 ? STYLE_BOLD : STYLE_PLAIN;

        fputs(style_on(style, color), out);
        write_line(out, &lines[i], widths);
        fprintf(out, "%s\n", style_off(style, color));
        for (size_t field = 0; field < FIELD_COUNT; field++)
            free(lines[i].fields[field]);
    }
}

static void write_member(FILE *out, const char *key, const char *text)
{
    json_text_string(out, ',', key, text[0] ? text : NULL);
}

void list_write_json(FILE *out, const struct candidate *candidates, size_t count, size_t unreadable)
{
    json_text_header(out, "list");
    fputs(",\"processes\":[", out);
    for (size_t i = 0; i < count; i++) {
        const struct candidate *candidate = &candidates[i];

        fprintf(out, "%s{\"pid\":%d", i ? "," : "", candidate->pid);
        write_member(out, "command", candidate->command);
        write_member(out, "runtime", candidate->runtime);
        write_member(out, "runtime_version", candidate->runtime_version);
        write_member(out, "container", candidate->container.id);
        write_member(out, "pod", candidate->container.pod_name);
        write_member(out, "namespace", candidate->container.pod_namespace);
        write_member(out, "pod_uid", candidate->container.pod_uid);
        fputc('}', out);
    }
    fprintf(out, "],\"unreadable\":%zu}\n", unreadable);
}
