#include "target/unwind/frame_rules.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "arch/arch.h"
#include "target/symbols/debug_file.h"

#define SURVEY_PLACES 256
#define SURVEY_QUORUM 32

struct frame_rules {
    const struct module *module;
    int root_fd;
    uint64_t *budget;
    Dwarf_CFI *eh_frame, *debug_frame;
    Elf *whole_file; /* for an eh_frame that no section names */
    struct debug_file *debug;
    bool has_sought_debug;
    bool debug_frame_omits_fp;
};

/* Counts of the distinct places, among those surveyed, at which a function has a frame. */
struct survey {
    int framed, with_frame_pointer, saving_fp;
};

static bool append(struct frame_expression *expression, unsigned code, int64_t operand)
{
    if (expression->count == FRAME_MAX_OPERATIONS || operand != (int32_t)operand)
        return false;
    expression->operations[expression->count++] = (struct frame_operation){code, (int32_t)operand};
    return true;
}

/* libdw describes where a register is kept; the result computes its value. */
static struct frame_expression compile(const Dwarf_Op *ops, size_t count, bool is_location)
{
    struct frame_expression result = {0};
    bool fits = count > 0;

    for (size_t i = 0; fits && i < count; i++) {
        if (ops[i].atom == DW_OP_stack_value)
            is_location = false;
        else if (ops[i].atom == DW_OP_bregx)
            fits = ops[i].number <= DWARF_IP &&
                   append(&result, DW_OP_breg0 + ops[i].number, (int64_t)ops[i].number2);
        else
            fits = append(&result, ops[i].atom, (int64_t)ops[i].number);
    }
    if (!fits || (is_location && !append(&result, DW_OP_deref, 0)))
        result.count = 0;
    return result;
}

static bool is_register_plus(const struct frame_expression *expression, int number, int offset)
{
    return expression->count == 1 && expression->operations[0].code == DW_OP_breg0 + number &&
           expression->operations[0].operand == offset;
}

static struct frame_rule read_rule(Dwarf_CFI *cfi, uint64_t address, Dwarf_Addr *row_end)
{
    struct frame_rule rule = {0};
    Dwarf_Op memory[3], *ops;
    Dwarf_Frame *frame;
    size_t count;

    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return rule;

    int return_column = dwarf_frame_info(frame, NULL, row_end, &rule.is_signal);
    if (dwarf_frame_cfa(frame, &ops, &count) == 0)
        rule.sp = compile(ops, count, false);
    if (dwarf_frame_register(frame, return_column, memory, &ops, &count) == 0) {
        rule.is_known = true;
        rule.is_outermost = count == 0;
        rule.ip = compile(ops, count, true);
    }
    if (dwarf_frame_register(frame, DWARF_FP, memory, &ops, &count) == 0 && count > 0)
        rule.fp = compile(ops, count, true);
    else
        append(&rule.fp, DW_OP_breg0 + DWARF_FP, 0);
    rule.has_frame_pointer = is_register_plus(&rule.sp, DWARF_FP, FRAME_RECORD_BYTES);
    free(frame);
    return rule;
}

static struct survey take_survey(const struct module *module, Dwarf_CFI *cfi)
{
    uint64_t step = (module->end - module->start) / SURVEY_PLACES;
    struct survey survey = {0};
    Dwarf_Addr row_end = 0;

    for (uint64_t i = 0; i < SURVEY_PLACES; i++) {
        uint64_t address = module->start - module->bias + i * step;

        if (address < row_end)
            continue;
        struct frame_rule rule = read_rule(cfi, address, &row_end);
        /* With so little on the stack, a function may be about to set its frame pointer. */
        if (rule.sp.count != 1 || rule.is_outermost ||
            is_register_plus(&rule.sp, DWARF_SP, CALL_PUSH_BYTES) ||
            is_register_plus(&rule.sp, DWARF_SP, FRAME_RECORD_BYTES))
            continue;
        survey.framed++;
        survey.with_frame_pointer += rule.has_frame_pointer;
        survey.saving_fp += !is_register_plus(&rule.fp, DWARF_FP, 0);
    }
    return survey;
}

static Dwarf_CFI *debug_frame(struct frame_rules *rules)
{
    if (rules->has_sought_debug)
        return rules->debug_frame;
    rules->has_sought_debug = true;
    rules->debug = debug_file_open(rules->module, rules->root_fd, DEBUG_FRAMES, rules->budget);
    if (rules->debug && rules->debug->dwarf)
        rules->debug_frame = dwarf_getcfi(rules->debug->dwarf);

    /* Some compilers always keep a frame pointer but describe only sp. Their runtimes switch
     * stacks in mid-call, which the frame pointer follows and such rules do not. */
    struct survey survey = take_survey(rules->module, rules->debug_frame);
    rules->debug_frame_omits_fp = survey.framed >= SURVEY_QUORUM && survey.saving_fp == 0;
    return rules->debug_frame;
}

static bool has_eh_frame_segment(Elf *elf)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            return true;
    return false;
}

static bool spend(struct frame_rules *rules, uint64_t bytes)
{
    if (bytes > *rules->budget)
        return false;
    *rules->budget -= bytes;
    return true;
}

static Dwarf_CFI *open_eh_frame(struct frame_rules *rules)
{
    const struct elf_file *file = rules->module->elf;
    struct elf_section section, index = {0};
    struct stat status;

    if (elf_file_section(file, ".eh_frame", &section)) {
        elf_file_section(file, ".eh_frame_hdr", &index);
        return spend(rules, section.size) && spend(rules, index.size)
                   ? dwarf_getcfi_elf(file->libelf)
                   : NULL;
    }
    /* libdw will call elf_rawfile(), which leaks the sections already read, so use a new handle. */
    if (!has_eh_frame_segment(file->libelf) || fstat(file->fd, &status) ||
        !spend(rules, status.st_size))
        return NULL;
    rules->whole_file = elf_begin(file->fd, ELF_C_READ, NULL);
    return elf_rawfile(rules->whole_file, NULL) ? dwarf_getcfi_elf(rules->whole_file) : NULL;
}

struct frame_rules *frame_rules_open(const struct module *module, int root_fd, uint64_t *budget)
{
    struct frame_rules *rules = xcalloc(1, sizeof *rules);

    rules->module = module;
    rules->root_fd = root_fd;
    rules->budget = budget;
    rules->eh_frame = open_eh_frame(rules);
    return rules;
}

void frame_rules_close(struct frame_rules *rules)
{
    if (rules->eh_frame)
        dwarf_cfi_end(rules->eh_frame);
    elf_end(rules->whole_file);
    debug_file_close(rules->debug);
    free(rules);
}

static const struct frame_rule no_frame = {
    .is_known = true,
    .is_leaf_only = true,
    .sp = {1, {{DW_OP_breg0 + DWARF_SP, CALL_PUSH_BYTES}}},
    .ip = DWARF_ENTRY_RETURN_ADDRESS,
    .fp = {1, {{DW_OP_breg0 + DWARF_FP, 0}}},
};

struct frame_rule frame_rules_find(struct frame_rules *rules, uint64_t address)
{
    struct frame_rule rule = read_rule(rules->eh_frame, address - rules->module->bias, NULL);

    if (rule.is_known)
        return rule;
    rule = read_rule(debug_frame(rules), address - rules->module->bias, NULL);
    if (rules->debug_frame_omits_fp) {
        rule.is_known = rule.is_known && is_register_plus(&rule.sp, DWARF_SP, CALL_PUSH_BYTES);
        rule.is_leaf_only = true;
    }
    /* LLD writes no rules for the procedure linkage table, and some compiler helpers have none. */
    if (!rule.is_known && arch_has_no_frame_at(rules->module->elf, address - rules->module->bias))
        return no_frame;
    return rule;
}

bool frame_rules_keep_frame_pointers(struct frame_rules *rules)
{
    struct survey survey = take_survey(rules->module, rules->eh_frame);

    if (survey.framed < SURVEY_QUORUM && debug_frame(rules)) {
        if (rules->debug_frame_omits_fp)
            return true;
        struct survey more = take_survey(rules->module, rules->debug_frame);
        survey.framed += more.framed;
        survey.with_frame_pointer += more.with_frame_pointer;
    }
    return survey.with_frame_pointer * 4 >= survey.framed * 3;
}
