/* Tables of self and total time: by function, then by group with each one's hottest functions.
 * Scopes are a tree. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"
#include "model/profile/call_tree.h"
#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"
#include "output/short_names.h"
#include "output/style.h"
#include "output/units.h"
#include "output/width.h"
#include "output/wrap.h"

#define FUNCTIONS_PER_GROUP 3
#define NAME_COLUMN 33
#define INDENT_MAX 32U

struct line {
    const struct call_name *name;
    int64_t self_ns, total_ns;
    size_t first_node, end_node; /* of a group or scope */
};

typedef VEC(struct line) lines;

struct page {
    FILE *out;
    const struct profile *profile;
    const struct profile_output *options;
    struct call_tree tree;
    struct short_names names;
    lines functions;
    /* By name: its place in `functions` plus one, and the depth of its latest outermost call. */
    struct slot {
        size_t place;
        uint32_t open_depth;
    } * slots;
};

static int by_time(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    int order = COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->total_ns, a->total_ns);

    return order ?: strcmp(a->name->text, b->name->text);
}

/* Sums whole groups' nodes by function. A recursive call adds nothing to its function's total. */
static void sum_functions(struct page *page, size_t first_node, size_t end_node)
{
    uint32_t path[CALL_TREE_MAX_DEPTH] = {0};

    page->functions.count = 0;
    for (size_t i = first_node; i < end_node; i++) {
        const struct call_node *node = &page->tree.nodes.items[i];
        struct slot *slot = &page->slots[node->name];

        if (node->depth == 0)
            continue;
        if (!slot->place)
            slot->place = page->functions.count + 1;

        struct line *line = vec_at(&page->functions, slot->place - 1);
        bool is_recursive = slot->open_depth && slot->open_depth < node->depth &&
                            path[slot->open_depth] == node->name;
        path[node->depth] = node->name;
        line->name = &page->tree.names.items[node->name];
        line->self_ns += node->self_ns;
        if (!is_recursive) {
            line->total_ns += node->total_ns;
            slot->open_depth = node->depth;
        }
    }
    vec_each (line, &page->functions)
        page->slots[line->name - page->tree.names.items] = (struct slot){0};
    vec_sort(&page->functions, by_time);
}

static void write_styled(const struct page *page, enum style style, const char *text)
{
    AUTO_FREE char *fitted = width_fit(text, TEXT_COLUMNS);

    fprintf(page->out, "%s%s%s\n", style_on(style, page->options->color), fitted,
            style_off(style, page->options->color));
}

static void write_heading(const struct page *page, const char *subject)
{
    bool color = page->options->color;

    fprintf(page->out, "\n%s%7s %7s %7s %7s  %s%s\n", style_on(STYLE_BOLD, color), "SELF", "SELF%",
            "TOTAL", "TOTAL%", subject, style_off(STYLE_BOLD, color));
}

static void write_time(const struct page *page, int64_t ns)
{
    int64_t all_ns = MAX(page->profile->total_ns, 1);
    char time[32];

    snprintf(time, sizeof time, "%s%s", page->profile->is_estimate && ns ? "~" : "",
             units_duration((double)ns).text);
    fprintf(page->out, "%7s %7s ", time, units_percent((double)ns / (double)all_ns).text);
}

static void write_line(struct page *page, const struct line *line, int indent)
{
    const char *suffix = line->name->kind == CALL_KERNEL ? " [kernel]" : "";
    const char *name = short_names_fit(&page->names, line->name->text,
                                       TEXT_COLUMNS - NAME_COLUMN - indent - (int)strlen(suffix));

    if (line->name->kind == CALL_GROUP)
        fprintf(page->out, "%16s", "");
    else
        write_time(page, line->self_ns);
    write_time(page, line->total_ns);
    fprintf(page->out, " %*s%s%s\n", indent, "", name, suffix);
}

static size_t shown_of(const struct page *page, size_t count)
{
    return page->options->top ? MIN(page->options->top, count) : count;
}

static void write_left_out(const struct page *page, size_t count, const char *noun)
{
    size_t left_out = count - shown_of(page, count);
    char text[TEXT_COLUMNS];

    snprintf(text, sizeof text, "%*s%zu more %s%s; --top 0 shows all", NAME_COLUMN, "", left_out,
             noun, left_out == 1 ? "" : "s");
    if (left_out)
        write_styled(page, STYLE_FAINT, text);
}

static void write_functions(struct page *page)
{
    sum_functions(page, 0, page->tree.nodes.count);
    write_heading(page, "FUNCTION");
    for (size_t i = 0; i < shown_of(page, page->functions.count); i++)
        write_line(page, &page->functions.items[i], 0);
    write_left_out(page, page->functions.count, "function");
}

static int by_total(const void *left, const void *right)
{
    const struct line *a = left, *b = right;

    return COMPARE(b->total_ns, a->total_ns) ?: by_time(a, b);
}

/* The nodes of that depth in the range, the largest first. The range begins with such a node. */
static lines branches_of(const struct page *page, size_t first_node, size_t end_node,
                         uint32_t depth)
{
    lines branches = {0};

    for (size_t i = first_node; i < end_node; i++) {
        const struct call_node *node = &page->tree.nodes.items[i];

        if (!branches.count || node->depth == depth)
            *vec_push(&branches) = (struct line){&page->tree.names.items[node->name], node->self_ns,
                                                 node->total_ns, i, i};
        branches.items[branches.count - 1].end_node++;
    }
    vec_sort(&branches, by_total);
    return branches;
}

static void write_groups(struct page *page)
{
    AUTO_FREE lines groups = branches_of(page, 0, page->tree.nodes.count, 0);

    write_heading(page, "GROUP, AND ITS HOTTEST FUNCTIONS");
    for (size_t i = 0; i < shown_of(page, groups.count); i++) {
        write_line(page, &groups.items[i], 0);
        sum_functions(page, groups.items[i].first_node, groups.items[i].end_node);
        for (size_t j = 0; j < MIN(page->functions.count, FUNCTIONS_PER_GROUP); j++)
            if (page->functions.items[j].self_ns > 0)
                write_line(page, &page->functions.items[j], 2);
    }
    write_left_out(page, groups.count, "group");
}

/* Each of branches_of(), with the nodes below it. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a stack of scopes
static void write_branches(struct page *page, size_t first_node, size_t end_node, uint32_t depth)
{
    AUTO_FREE lines branches = branches_of(page, first_node, end_node, depth);

    for (size_t i = 0; i < shown_of(page, branches.count); i++) {
        const struct line *branch = &branches.items[i];

        write_line(page, branch, (int)MIN(2 * depth, INDENT_MAX));
        write_branches(page, branch->first_node + 1, branch->end_node, depth + 1);
    }
    write_left_out(page, branches.count, depth ? "scope" : "group");
}

void profile_text_write(FILE *out, const struct profile *profile,
                        const struct profile_output *options)
{
    struct page page = {
        .out = out, .profile = profile, .options = options, .tree = call_tree_build(profile)};
    struct profile_notes notes = profile_notes(profile);

    page.slots = xcalloc(page.tree.names.count, sizeof *page.slots);
    vec_each (name, &page.tree.names)
        short_names_add(&page.names, name->text);
    write_styled(&page, STYLE_BOLD, profile_title(profile).text);
    write_styled(&page, STYLE_PLAIN, profile_summary(profile).text);
    for (size_t i = 0; i < notes.count; i++)
        wrap_write(out, notes.lines[i].text, "", STYLE_WARNING, options->color);
    if (page.tree.nodes.count && profile->kind == PROFILE_SCOPES) {
        write_heading(&page, "GROUP, AND ITS SCOPES");
        write_branches(&page, 0, page.tree.nodes.count, 0);
    } else if (page.tree.nodes.count) {
        write_functions(&page);
        write_groups(&page);
    }
    free(page.functions.items);
    free(page.slots);
    short_names_release(&page.names);
    call_tree_free(&page.tree);
}
