#include "target/symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptors.h"
#include "target/elf/symbol_tables.h"
#include "target/proc/root.h"
#include "target/proc/vdso.h"
#include "target/symbols/debug_file.h"
#include "target/symbols/demangle.h"
#include "target/symbols/perf_map.h"
#include "target/symbols/source_lines.h"

#define MAX_NAME 1024
#define DEBUG_BYTES_MAX (1 << 30) /* for all modules together */

struct module_symbols {
    const struct module *module;
    struct range_table functions;
    struct debug_file *debug;
    struct source_lines *lines;
};

struct symbols {
    const struct process *process;
    int root_fd;
    uint64_t budget;
    struct module *vdso;
    struct perf_map *perf_map;
    VEC(struct module_symbols) modules;
    struct range_table kernel;
    bool has_read_kernel;
    struct symbol result;
    char names[SYMBOL_MAX_FRAMES][MAX_NAME];
};

struct symbols *symbols_open(const struct process *process)
{
    struct symbols *symbols = xcalloc(1, sizeof *symbols);

    symbols->process = process;
    symbols->budget = DEBUG_BYTES_MAX;
    symbols->root_fd = root_open(process->pid);
    symbols->vdso = vdso_open(process);
    symbols->perf_map = perf_map_open(process->pid, symbols->root_fd);
    symbols_refresh(symbols);
    return symbols;
}

void symbols_close(struct symbols *symbols)
{
    if (!symbols)
        return;
    vec_each (entry, &symbols->modules) {
        range_table_clear(&entry->functions);
        source_lines_close(entry->lines);
        debug_file_close(entry->debug);
    }
    free(symbols->modules.items);
    range_table_clear(&symbols->kernel);
    perf_map_close(symbols->perf_map);
    module_free(symbols->vdso);
    descriptor_close_at(&symbols->root_fd);
    free(symbols);
}

void symbols_refresh(struct symbols *symbols)
{
    perf_map_refresh(symbols->perf_map);
}

static struct module_symbols *load_module(struct symbols *symbols, const struct module *module)
{
    vec_each (known, &symbols->modules)
        if (known->module == module)
            return known;

    struct module_symbols *entry = vec_push(&symbols->modules);
    struct elf_section section;

    entry->module = module;
    entry->debug = debug_file_open(module, symbols->root_fd, DEBUG_LINES, &symbols->budget);
    symbol_tables_add_elf(&entry->functions, module->elf->libelf);
    if (entry->debug && !elf_file_section(module->elf, ".symtab", &section) &&
        entry->debug->elf->table_bytes <= symbols->budget) {
        symbols->budget -= entry->debug->elf->table_bytes;
        symbol_tables_add_elf(&entry->functions, entry->debug->elf->libelf);
    }
    if (entry->debug && entry->debug->dwarf)
        entry->lines = source_lines_open(entry->debug->dwarf);
    return entry;
}

/* Whether the compiler made `symbol` out of `function`, as in parse.cold or parse.isra.0. */
static bool is_clone_of(const char *symbol, const char *function)
{
    size_t length = function ? strlen(function) : 0;

    return length && strncmp(symbol, function, length) == 0 && symbol[length] == '.';
}

static void find_in_module(struct symbols *symbols, uint64_t address)
{
    struct symbol *result = &symbols->result;
    struct module_symbols *entry = load_module(symbols, result->module);
    const char *name = range_table_find_name(&entry->functions, address);

    if (entry->lines)
        result->frame_count = source_lines_find(entry->lines, address, result->frames) ?: 1;

    /* A symbol has its namespace even where DWARF gives the bare name. */
    struct symbol_frame *outermost = &result->frames[result->frame_count - 1];
    result->bare_name = outermost->function;
    if (name && !is_clone_of(name, outermost->function))
        outermost->function = name;
}

static const char *find_in_kernel(struct symbols *symbols, uint64_t address)
{
    if (!symbols->has_read_kernel)
        symbol_tables_add_kernel(&symbols->kernel);
    symbols->has_read_kernel = true;
    return range_table_find_name(&symbols->kernel, address);
}

static void name_by_address(const struct symbol *result, uint64_t address, char *name)
{
    if (result->module)
        snprintf(name, MAX_NAME, "%.255s+0x%" PRIx64, basename(result->module->path),
                 symbol_tables_function_start(result->module->elf, address - result->module->bias));
    else
        snprintf(name, MAX_NAME, "[%s]+0x%" PRIx64, result->is_kernel ? "kernel" : "unknown",
                 address);
}

const struct symbol *symbols_find(struct symbols *symbols, uint64_t address)
{
    struct symbol *result = &symbols->result;

    *result = (struct symbol){.is_kernel = address > INT64_MAX, .frame_count = 1};
    if (result->is_kernel) {
        result->frames[0].function = find_in_kernel(symbols, address);
    } else {
        result->module = vdso_or_module_at(symbols->vdso, symbols->process, address);
        if (result->module)
            find_in_module(symbols, address - result->module->bias);
        if (!result->frames[0].function)
            result->frames[0].function = perf_map_find(symbols->perf_map, address);
    }

    for (size_t i = 0; i < result->frame_count; i++) {
        struct symbol_frame *frame = &result->frames[i];

        if (frame->function) {
            demangle(frame->function, symbols->names[i], MAX_NAME);
            result->is_known = true;
        } else {
            name_by_address(result, address, symbols->names[i]);
        }
        frame->function = symbols->names[i];
    }
    return result;
}
