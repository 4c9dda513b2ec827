#include "target/symbols/source_lines.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "target/elf/range_table.h"

#define MAX_NESTING 128
#define MAX_STEPS 10000000 /* entries and ranges visited for one request */

struct unit {
    Dwarf_Off offset;
    bool is_indexed;
    struct range_table functions; /* to the offsets of their entries */
};

/* dwarf_addrdie() needs .debug_aranges, which clang leaves out, and dwarf_getscopes() reads a
 * whole unit for each address. Hence our own indexes. */
struct source_lines {
    Dwarf *dwarf;
    VEC(struct unit) units;
    struct range_table unit_ranges; /* to indexes in `units` */
    long steps_left;
};

static void add_ranges(struct source_lines *lines, struct range_table *table, Dwarf_Die *die,
                       uint64_t value)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    /* Linkers leave the ranges of discarded functions at address 0 or 1. */
    while (lines->steps_left-- > 0 && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0)
        if (start > 1 && start < end)
            range_table_add(table, (struct range){.start = start, .end = end, .value = value});
}

struct source_lines *source_lines_open(Dwarf *dwarf)
{
    struct source_lines *lines = xcalloc(1, sizeof *lines);
    Dwarf_Off offset = 0, next;
    size_t header_size;

    lines->dwarf = dwarf;
    lines->steps_left = MAX_STEPS;
    for (; lines->steps_left-- > 0 &&
           dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0;
         offset = next) {
        size_t ranges_before = lines->unit_ranges.ranges.count;
        Dwarf_Die die;

        if (dwarf_offdie(dwarf, offset + header_size, &die))
            add_ranges(lines, &lines->unit_ranges, &die, lines->units.count);
        if (lines->unit_ranges.ranges.count > ranges_before)
            vec_push(&lines->units)->offset = offset + header_size;
    }
    return lines;
}

void source_lines_close(struct source_lines *lines)
{
    if (!lines)
        return;
    vec_each (unit, &lines->units)
        range_table_clear(&unit->functions);
    free(lines->units.items);
    range_table_clear(&lines->unit_ranges);
    free(lines);
}

/* Functions also lie within namespaces, types and other functions, so this visits everything. */
static void index_functions(struct source_lines *lines, struct unit *unit, Dwarf_Die *root)
{
    Dwarf_Die path[MAX_NESTING];
    int depth = dwarf_child(root, &path[0]) == 0 ? 0 : -1;

    unit->is_indexed = true;
    while (depth >= 0 && lines->steps_left-- > 0) {
        Dwarf_Die *die = &path[depth];

        if (dwarf_tag(die) == DW_TAG_subprogram)
            add_ranges(lines, &unit->functions, die, dwarf_dieoffset(die));
        if (depth + 1 < MAX_NESTING && dwarf_child(die, die + 1) == 0) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
            depth--;
    }
}

/* Moves `scope` to its block or inlined call that holds the address. */
static bool enter_scope(struct source_lines *lines, Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;

    for (int end = dwarf_child(scope, &child); !end && lines->steps_left-- > 0;
         end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) == 1) {
            *scope = child;
            return true;
        }
    }
    return false;
}

/* dwarf_attr_integrate() would do this, but may open a split DWARF file by a path of the
 * target's choosing. */
static const char *inherited_string(Dwarf_Die die, unsigned name)
{
    Dwarf_Attribute attribute;

    for (int hops = 0; hops < 8; hops++) {
        if (dwarf_attr(&die, name, &attribute))
            return dwarf_formstring(&attribute);
        if (!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
            !dwarf_attr(&die, DW_AT_specification, &attribute))
            break;
        if (!dwarf_formref_die(&attribute, &die))
            break;
    }
    return NULL;
}

static const char *function_name(const Dwarf_Die *die)
{
    const char *linked = inherited_string(*die, DW_AT_linkage_name);
    bool is_mangled = linked && linked[0] == '_' && (linked[1] == 'Z' || linked[1] == 'R');

    return is_mangled ? linked : inherited_string(*die, DW_AT_name);
}

/* Dart names its files by URI, in an empty folder, so libdw gives /file:///a.dart or /dart:io. */
static const char *plain_path(const char *path)
{
    static const char file_uri[] = "/file://";

    if (!path || path[0] != '/' || path[1 + strcspn(path + 1, ":/")] != ':')
        return path;
    return path + (text_starts_with(path, file_uri) ? strlen(file_uri) : 1);
}

static void set_call_site(struct symbol_frame *caller, Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word number;

    caller->file = NULL;
    caller->line = 0;
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        caller->file = plain_path(dwarf_filesrc(files, number, NULL, NULL));
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        caller->line = (int)(number & INT32_MAX);
}

size_t source_lines_find(struct source_lines *lines, uint64_t address,
                         struct symbol_frame frames[SYMBOL_MAX_FRAMES])
{
    const struct range *range = range_table_find(&lines->unit_ranges, address);
    struct symbol_frame inward[SYMBOL_MAX_FRAMES] = {0};
    size_t count = 1;
    Dwarf_Die root, scope;

    if (!range)
        return 0;

    struct unit *unit = &lines->units.items[range->value];
    if (!dwarf_offdie(lines->dwarf, unit->offset, &root))
        return 0;
    lines->steps_left = MAX_STEPS;
    if (!unit->is_indexed)
        index_functions(lines, unit, &root);

    range = range_table_find(&unit->functions, address);
    if (range && dwarf_offdie(lines->dwarf, range->value, &scope)) {
        inward[0].function = function_name(&scope);
        while (enter_scope(lines, &scope, address)) {
            if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
                continue;
            /* With no room left, deeper calls replace the last, so the innermost is kept. */
            if (count < SYMBOL_MAX_FRAMES)
                set_call_site(&inward[count++ - 1], &root, &scope);
            inward[count - 1].function = function_name(&scope);
        }
    }

    Dwarf_Line *line = dwarf_getsrc_die(&root, address);
    if (line && dwarf_lineno(line, &inward[count - 1].line) == 0)
        inward[count - 1].file = plain_path(dwarf_linesrc(line, NULL, NULL));
    for (size_t i = 0; i < count; i++)
        frames[i] = inward[count - 1 - i];
    return count;
}
