#include "runtimes/go/pclntab.h"

#include <string.h>

#include "target/elf/chunks.h"

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FUNCDATA_WRAP_INFO 7
#define ABSENT UINT32_MAX
#define INLINING_DEPTH_MAX 64
#define PC_TABLE_STEPS_MAX (1U << 20)
#define FUNCDATA_CHECKS 64

/* runtime.functab. One more row than there are functions gives the end of the last. */
struct row {
    uint32_t entry, record;
};

/* runtime._func. Its last word ends in the number of funcdata; 1.20 put startLine before that. */
struct record {
    uint32_t entry, name, args, defer_return, sp_table, file_table, line_table, pcdata_count, unit;
    uint32_t last[2];
};

/* runtime.inlinedCall */
struct inlined_1_18 {
    uint32_t parent_and_id, file, line, name, parent_pc;
};

struct inlined_1_20 {
    uint32_t id, name, parent_pc, start_line;
};

/* A walk along a table that gives a value to each run of instructions (runtime.step). */
struct pc_walk {
    uint64_t next;
    uint64_t end_pc; /* of the run that `value` holds for */
    uint32_t value;
    uint32_t steps;
};

static bool read_u32(const struct go_moduledata *module, uint64_t array, uint64_t index,
                     uint32_t *value)
{
    return go_image_read(module->image, array + index * sizeof *value, value, sizeof *value);
}

bool go_pclntab_function(const struct go_moduledata *module, uint32_t index,
                         struct go_function *function)
{
    struct row rows[2];
    struct record record;
    size_t size = module->has_start_lines ? sizeof record : sizeof record - sizeof(uint32_t);

    if (index >= module->function_count ||
        !go_image_read(module->image, module->functions + index * sizeof *rows, rows,
                       sizeof rows) ||
        !go_image_read(module->image, module->functions + rows[0].record, &record, size) ||
        record.entry != rows[0].entry || rows[1].entry < rows[0].entry)
        return false;
    *function = (struct go_function){
        .entry = module->text.start + rows[0].entry,
        .end = module->text.start + rows[1].entry,
        .name = module->function_names + record.name,
        .unit = record.unit,
        .file_table = record.file_table,
        .line_table = record.line_table,
        .sp_table = record.sp_table,
        .flags = (uint8_t)(record.last[module->has_start_lines] >> 8),
        .pcdata_count = record.pcdata_count,
        .funcdata_count = record.last[module->has_start_lines] >> 24,
        .pcdata = module->functions + rows[0].record + size,
    };
    return true;
}

bool go_pclntab_function_at(const struct go_moduledata *module, uint64_t pc,
                            struct go_function *function)
{
    uint32_t low = 0, high = module->function_count;

    if (!go_range_holds(module->text, pc))
        return false;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        struct row row;

        if (!go_image_read(module->image, module->functions + middle * sizeof row, &row,
                           sizeof row))
            return false;
        if (module->text.start + row.entry <= pc)
            low = middle;
        else
            high = middle;
    }
    return go_pclntab_function(module, low, function) && pc >= function->entry &&
           pc < function->end;
}

struct go_name go_pclntab_name(const struct go_moduledata *module, uint64_t address)
{
    struct go_name name;

    if (!go_image_read_string(module->image, address, name.text, sizeof name.text))
        name.text[0] = '\0';
    return name;
}

bool go_name_starts(struct go_name name, const char *const *prefixes)
{
    while (*prefixes && strncmp(name.text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

bool go_pclntab_has_name(const struct go_moduledata *module, const char *part)
{
    struct elf_section names = {module->function_names,
                                module->unit_files - module->function_names};

    return elf_find_in(module->elf, names, part);
}

bool go_pclntab_function_named(const struct go_moduledata *module, const char *name,
                               struct go_function *function)
{
    /* To miss in the table of names is much quicker than to visit every function. */
    if (!go_pclntab_has_name(module, name))
        return false;
    for (uint32_t i = 0; go_pclntab_function(module, i, function); i++)
        if (strcmp(go_pclntab_name(module, function->name).text, name) == 0)
            return true;
    return false;
}

static bool find_funcdata(const struct go_moduledata *module, const struct go_function *function,
                          uint32_t which, uint64_t *address)
{
    uint32_t offset;

    if (which >= function->funcdata_count ||
        !read_u32(module, function->pcdata, (uint64_t)function->pcdata_count + which, &offset))
        return false;
    *address = module->funcdata + offset;
    return offset != ABSENT;
}

bool go_pclntab_wrapped(const struct go_moduledata *module, const struct go_function *wrapper,
                        struct go_function *wrapped)
{
    uint64_t info;
    uint32_t entry;

    return find_funcdata(module, wrapper, FUNCDATA_WRAP_INFO, &info) &&
           read_u32(module, info, 0, &entry) &&
           go_pclntab_function_at(module, module->text.start + entry, wrapped) &&
           wrapped->entry == module->text.start + entry;
}

static struct pc_walk walk_start(const struct go_moduledata *module,
                                 const struct go_function *function, uint32_t table)
{
    return (struct pc_walk){
        .next = table ? module->pc_tables + table : 0,
        .end_pc = function->entry,
        .value = ABSENT,
    };
}

static bool walk_step(const struct go_moduledata *module, struct pc_walk *walk)
{
    uint32_t zigzag, length;

    if (!walk->next || walk->steps == PC_TABLE_STEPS_MAX ||
        !go_image_read_varint(module->image, &walk->next, &zigzag) ||
        (zigzag == 0 && walk->steps > 0) ||
        !go_image_read_varint(module->image, &walk->next, &length))
        return false;
    walk->value += -(zigzag & 1) ^ (zigzag >> 1);
    walk->end_pc += length;
    walk->steps++;
    return true;
}

static uint32_t value_at(const struct go_moduledata *module, const struct go_function *function,
                         uint32_t table, uint64_t pc)
{
    struct pc_walk walk = walk_start(module, function, table);

    while (walk_step(module, &walk))
        if (pc < walk.end_pc)
            return walk.value;
    return ABSENT;
}

uint32_t go_pclntab_frame_bytes(const struct go_moduledata *module,
                                const struct go_function *function, uint64_t pc)
{
    return value_at(module, function, function->sp_table, pc);
}

static uint32_t inline_table(const struct go_moduledata *module, const struct go_function *function)
{
    uint32_t table;

    if (function->pcdata_count <= PCDATA_INLINE_INDEX ||
        !read_u32(module, function->pcdata, PCDATA_INLINE_INDEX, &table))
        return 0;
    return table;
}

uint32_t go_pclntab_inlined_count(const struct go_moduledata *module,
                                  const struct go_function *function)
{
    struct pc_walk walk = walk_start(module, function, inline_table(module, function));
    uint32_t count = 0;

    /* The tree has no length, but a parent always comes before its children. */
    while (walk_step(module, &walk))
        if (walk.value != ABSENT && walk.value >= count)
            count = walk.value + 1;
    return count;
}

bool go_pclntab_inlined_call(const struct go_moduledata *module, const struct go_function *function,
                             uint32_t index, struct go_inlined_call *call)
{
    struct inlined_1_20 entry;
    struct inlined_1_18 old;
    uint64_t tree;

    if (!find_funcdata(module, function, FUNCDATA_INLINE_TREE, &tree))
        return false;
    if (module->has_start_lines) {
        if (!go_image_read(module->image, tree + index * sizeof entry, &entry, sizeof entry))
            return false;
    } else {
        if (!go_image_read(module->image, tree + index * sizeof old, &old, sizeof old))
            return false;
        entry = (struct inlined_1_20){.name = old.name, .parent_pc = old.parent_pc};
    }
    call->callee = module->function_names + entry.name;
    call->caller_pc = function->entry + entry.parent_pc;
    return call->caller_pc < function->end && call->callee < module->unit_files;
}

bool go_pclntab_is_within(const struct go_moduledata *module, const struct go_function *function,
                          uint64_t pc, uint32_t index)
{
    uint32_t table = inline_table(module, function);
    uint32_t at = value_at(module, function, table, pc);
    struct go_inlined_call call;

    for (int depth = 0; at != index; depth++) {
        if (at == ABSENT || depth == INLINING_DEPTH_MAX ||
            !go_pclntab_inlined_call(module, function, at, &call))
            return false;
        at = value_at(module, function, table, call.caller_pc);
    }
    return true;
}

static struct go_frame frame_at(const struct go_moduledata *module,
                                const struct go_function *function, uint64_t name, uint64_t pc)
{
    struct go_frame frame = {.function = name};
    uint32_t file = value_at(module, function, function->file_table, pc);
    uint32_t line = value_at(module, function, function->line_table, pc);
    uint32_t offset;

    if (file != ABSENT && line <= INT32_MAX &&
        read_u32(module, module->unit_files, (uint64_t)function->unit + file, &offset) &&
        offset != ABSENT) {
        frame.file = module->file_names + offset;
        frame.line = (int)line;
    }
    return frame;
}

size_t go_pclntab_frames(const struct go_moduledata *module, const struct go_function *function,
                         uint64_t pc, struct go_frame *frames, size_t capacity)
{
    uint32_t table = inline_table(module, function);
    size_t count = 0;

    while (count < capacity) {
        uint32_t index = value_at(module, function, table, pc);
        struct go_inlined_call call;

        if (index == ABSENT) {
            frames[count++] = frame_at(module, function, function->name, pc);
            break;
        }
        if (!go_pclntab_inlined_call(module, function, index, &call))
            break;
        frames[count++] = frame_at(module, function, call.callee, pc);
        pc = call.caller_pc;
    }
    return count;
}

bool go_pclntab_is_in_wrapper(const struct go_moduledata *module,
                              const struct go_function *function, uint64_t pc)
{
    return go_pclntab_wrapped(module, function, &(struct go_function){0}) &&
           go_pclntab_frames(module, function, pc, (struct go_frame[2]){0}, 2) == 1;
}

/* Zeros would pass for the first name and the first function, so those do not count. */
static bool inlining_agrees(const struct go_moduledata *module, const struct go_function *function)
{
    struct go_inlined_call call;
    char before;

    return go_pclntab_inlined_call(module, function, 0, &call) &&
           call.callee > module->function_names &&
           go_image_read(module->image, call.callee - 1, &before, 1) && before == '\0' &&
           value_at(module, function, inline_table(module, function), call.caller_pc) == ABSENT;
}

bool go_pclntab_funcdata_agrees(const struct go_moduledata *module)
{
    struct go_function function, wrapped;
    unsigned checked = 0, failed = 0;
    uint64_t address;

    for (uint32_t i = 0; checked < FUNCDATA_CHECKS && failed <= FUNCDATA_CHECKS / 8 &&
                         go_pclntab_function(module, i, &function);
         i++) {
        /* A program that was built for debugging has wrappers, but no inlined calls. */
        if (find_funcdata(module, &function, FUNCDATA_INLINE_TREE, &address))
            failed += !inlining_agrees(module, &function);
        else if (find_funcdata(module, &function, FUNCDATA_WRAP_INFO, &address))
            failed += !go_pclntab_wrapped(module, &function, &wrapped) ||
                      wrapped.entry == module->text.start;
        else
            continue;
        checked++;
    }
    return checked > 0 && failed <= checked / 8;
}
