/* The page in flame_graph/, with its style, script and data put in place of its markers. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "model/profile/call_tree.h"
#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"

static const char page[] = {
#include "flame_graph/page.html.inc"
};

static const char style[] = {
#include "flame_graph/style.css.inc"
};

static const char script[] = {
#include "flame_graph/script.js.inc"
};

/* JSON in which no "<" is left to end the script element around it. */
static void write_string(FILE *out, const char *untrusted)
{
    AUTO_FREE char *text = text_printable(untrusted);

    fputc('"', out);
    for (const char *c = text; *c; c++) {
        if (strchr("\"\\<", *c))
            fprintf(out, "\\u%04x", *c);
        else
            fputc(*c, out);
    }
    fputc('"', out);
}

void profile_tree_write(FILE *out, const struct profile *profile)
{
    static const char *const kinds[] = {
        [CALL_GROUP] = "group", [CALL_USER] = "user", [CALL_KERNEL] = "kernel"};
    struct call_tree tree = call_tree_build(profile);
    struct profile_notes notes = profile_notes(profile);

    fputs("{\"title\":", out);
    write_string(out, profile_title(profile).text);
    fputs(",\"summary\":", out);
    write_string(out, profile_summary(profile).text);
    fprintf(out, ",\"isEstimate\":%s,\"isWaiting\":%s,\"notes\":[",
            profile->is_estimate ? "true" : "false",
            profile->kind == PROFILE_OFF_CPU || profile->kind == PROFILE_PARKED ? "true" : "false");
    for (size_t i = 0; i < notes.count; i++) {
        fputs(i ? "," : "", out);
        write_string(out, notes.lines[i].text);
    }
    fputs("],\n\"names\":[", out);
    vec_each (name, &tree.names) {
        fputs(name == tree.names.items ? "[" : ",[", out);
        write_string(out, name->text);
        fprintf(out, ",\"%s\"]", kinds[name->kind]);
    }
    fputs("],\n\"nodes\":[", out);
    vec_each (node, &tree.nodes)
        fprintf(out, "%s%u,%u,%" PRId64 ",%" PRId64, node == tree.nodes.items ? "" : ",",
                node->depth, node->name, node->self_ns, node->self_count);
    fputs("]}", out);
    call_tree_free(&tree);
}

/* Writes the page from `rest` up to the marker, and returns what follows it. */
static const char *write_until(FILE *out, const char *rest, const char *marker)
{
    const char *found = strstr(rest, marker);

    fwrite(rest, 1, found - rest, out);
    return found + strlen(marker);
}

void profile_html_write(FILE *out, const struct profile *profile)
{
    const char *rest = write_until(out, page, "/* style.css */");

    fputs(style, out);
    rest = write_until(out, rest, "\"the profile\"");
    profile_tree_write(out, profile);
    rest = write_until(out, rest, "/* script.js */");
    fputs(script, out);
    fputs(rest, out);
}
