#include "target/unwind/unwind.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptors.h"
#include "target/elf/address.h"
#include "target/proc/root.h"
#include "target/proc/vdso.h"
#include "target/unwind/frame_rules.h"

#define CACHE_BITS 13

struct module_rules {
    const struct module *module;
    struct frame_rules *rules;
};

struct cached_rule {
    uint64_t address;
    struct frame_rule rule;
};

struct unwinder {
    const struct process *process;
    int root_fd;
    uint64_t budget;
    struct module *vdso;
    VEC(struct module_rules) modules;
    size_t cached_module_count;
    struct cached_rule cache[1 << CACHE_BITS];
};

/* fp when its saved value lay outside the copy. */
#define LOST UINT64_MAX

struct unwinder *unwinder_open(const struct process *process)
{
    struct unwinder *unwinder = xcalloc(1, sizeof *unwinder);

    unwinder->process = process;
    unwinder->budget = FRAME_RULES_BYTES_MAX;
    unwinder->root_fd = root_open(process->pid);
    unwinder->vdso = vdso_open(process);
    unwinder->cached_module_count = process->modules.count;
    return unwinder;
}

void unwinder_close(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    vec_each (entry, &unwinder->modules)
        frame_rules_close(entry->rules);
    free(unwinder->modules.items);
    module_free(unwinder->vdso);
    descriptor_close_at(&unwinder->root_fd);
    free(unwinder);
}

static struct frame_rules *rules_of(struct unwinder *unwinder, const struct module *module)
{
    vec_each (entry, &unwinder->modules)
        if (entry->module == module)
            return entry->rules;

    struct frame_rules *rules = frame_rules_open(module, unwinder->root_fd, &unwinder->budget);
    *vec_push(&unwinder->modules) = (struct module_rules){module, rules};
    return rules;
}

static const struct frame_rule *rule_at(struct unwinder *unwinder, uint64_t address)
{
    struct cached_rule *slot = &unwinder->cache[address_slot(address, CACHE_BITS)];

    if (slot->address != address) {
        const struct module *module = vdso_or_module_at(unwinder->vdso, unwinder->process, address);

        *slot = (struct cached_rule){.address = address};
        if (module)
            slot->rule = frame_rules_find(rules_of(unwinder, module), address);
    }
    return &slot->rule;
}

static bool is_c_library(const struct module *module)
{
    const char *name = module ? basename(module->path) : "";

    return strncmp(name, "libc.so", 7) == 0 || strncmp(name, "libc-", 5) == 0 ||
           strncmp(name, "libpthread", 10) == 0 || strncmp(name, "ld-", 3) == 0;
}

static bool is_in_c_library(const struct unwinder *unwinder, uint64_t address)
{
    return is_c_library(process_module_at(unwinder->process, address));
}

size_t unwinder_copy_bytes(struct unwinder *unwinder)
{
    size_t bytes = UNWIND_COPY_LEAF;

    vec_each (entry, &unwinder->process->modules) {
        const struct module *module = *entry;

        if (module->is_remapped || frame_rules_keep_frame_pointers(rules_of(unwinder, module)))
            continue;
        /* A library this large is most of the program, as with an interpreter. */
        bool is_large = module->end - module->start > (2 << 20) && !is_c_library(module);
        if (module->is_executable || is_large)
            return UNWIND_COPY_ALL;
        bytes = UNWIND_COPY_LIBRARY;
    }
    return bytes;
}

bool unwind_read_word(const struct unwind_input *input, uint64_t address, uint64_t *word)
{
    if (address < input->sp || input->stack_size < sizeof *word ||
        address - input->sp > input->stack_size - sizeof *word)
        return false;
    memcpy(word, (const char *)input->stack + (address - input->sp), sizeof *word);
    return true;
}

static bool combine(unsigned code, uint64_t *left, uint64_t right)
{
    if (code == DW_OP_plus)
        *left += right;
    else if (code == DW_OP_minus)
        *left -= right;
    else if (code == DW_OP_and)
        *left &= right;
    else if (code == DW_OP_shl && right < 64)
        *left <<= right;
    else if (code == DW_OP_ge)
        *left = (int64_t)*left >= (int64_t)right;
    else
        return false;
    return true;
}

static bool evaluate(const struct frame_expression *expression, const struct unwind_input *input,
                     const struct unwind_registers *frame, uint64_t cfa, uint64_t *value)
{
    uint64_t stack[FRAME_MAX_OPERATIONS];
    size_t depth = 0;

    for (size_t i = 0; i < expression->count; i++) {
        unsigned code = expression->operations[i].code;
        uint64_t operand = (int64_t)expression->operations[i].operand;

        if (code == DW_OP_call_frame_cfa)
            stack[depth++] = cfa;
        else if (code == DW_OP_breg0 + DWARF_SP)
            stack[depth++] = frame->sp + operand;
        else if (code == DW_OP_breg0 + DWARF_FP && frame->fp != LOST)
            stack[depth++] = frame->fp + operand;
        else if (code == DW_OP_breg0 + DWARF_IP)
            stack[depth++] = frame->ip + operand;
        else if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
            stack[depth++] = code - DW_OP_lit0;
        else if (depth >= 1 && code == DW_OP_plus_uconst)
            stack[depth - 1] += operand;
        else if (depth >= 2 && combine(code, &stack[depth - 2], stack[depth - 1]))
            depth--;
        else if (depth == 0 || code != DW_OP_deref ||
                 !unwind_read_word(input, stack[depth - 1], &stack[depth - 1]))
            return false;
    }
    if (depth > 0)
        *value = stack[depth - 1];
    return depth > 0;
}

static bool step_by_rule(const struct frame_rule *rule, const struct unwind_input *input,
                         struct unwind_registers *frame)
{
    struct unwind_registers caller;

    if (!evaluate(&rule->sp, input, frame, 0, &caller.sp) ||
        !evaluate(&rule->ip, input, frame, caller.sp, &caller.ip) ||
        (caller.sp <= frame->sp && !rule->is_signal))
        return false;

    if (!evaluate(&rule->fp, input, frame, caller.sp, &caller.fp)) {
        /* In an epilogue, the rule still names the slot that fp has been popped from. */
        bool is_popped = frame->sp == input->sp && caller.sp - input->sp <= input->stack_size;
        caller.fp = is_popped ? frame->fp : LOST;
    }
    *frame = caller;
    return true;
}

static bool step_by_frame_pointer(const struct unwind_input *input, struct unwind_registers *frame)
{
    struct unwind_registers caller = {.sp = frame->fp + FRAME_RECORD_BYTES};

    if (frame->fp < frame->sp || frame->fp % 8 != 0 ||
        !unwind_read_word(input, frame->fp, &caller.fp) ||
        !unwind_read_word(input, frame->fp + 8, &caller.ip))
        return false;
    *frame = caller;
    return true;
}

static bool could_be_code(uint64_t address)
{
    return address >= PAGE_BYTES && address < UINT64_C(1) << 56;
}

bool unwind_find_link(const struct unwind_input *input, uint64_t fp, size_t *index)
{
    uint64_t link = input->fp;

    for (*index = 0; link != fp; ++*index)
        if (*index >= input->chain_count || !unwind_read_word(input, link, &link))
            return false;
    return *index < input->chain_count;
}

/* Continues from a frame whose frame pointer is `fp`. Returns whether it reached the end. */
static bool follow_chain(struct unwinder *unwinder, const struct unwind_input *input, uint64_t fp,
                         uint64_t *addresses, size_t capacity, size_t *count)
{
    size_t link;

    if (!unwind_find_link(input, fp, &link))
        return fp == 0;
    for (; link < input->chain_count; link++) {
        if (!could_be_code(input->chain[link]))
            return true;
        if (*count == capacity)
            return false;

        uint64_t address = input->chain[link] - 1;
        const struct frame_rule *rule = rule_at(unwinder, address);
        addresses[(*count)++] = address;
        if (!rule->is_known || rule->is_leaf_only || rule->has_frame_pointer)
            continue;

        /* This frame has no frame record, so the chain skips its caller. The stack is complete only
         * if this is the C library's thread start, with no code after it. */
        bool is_last = link + 1 == input->chain_count ||
                       !process_module_at(unwinder->process, input->chain[link + 1]);
        return rule->is_outermost || (is_last && is_in_c_library(unwinder, address));
    }
    return !input->is_chain_cut;
}

/* Drops clone3, or _start and __libc_start_main. */
static size_t without_start_up(const struct unwinder *unwinder, const uint64_t *addresses,
                               size_t count)
{
    if (count < 3 || !is_in_c_library(unwinder, addresses[count - 2]))
        return count;

    bool is_main_thread = !is_in_c_library(unwinder, addresses[count - 1]);
    return count - 1 - (is_main_thread && is_in_c_library(unwinder, addresses[count - 3]));
}

struct unwind_result unwind(struct unwinder *unwinder, const struct unwind_input *input,
                            uint64_t *addresses, size_t capacity)
{
    return unwind_to(unwinder, input, &(struct unwind_border){0}, addresses, capacity);
}

struct unwind_result unwind_to(struct unwinder *unwinder, const struct unwind_input *input,
                               struct unwind_border *border, uint64_t *addresses, size_t capacity)
{
    struct unwind_registers frame = {input->ip, input->sp, input->fp};
    bool is_interrupted = true;
    size_t count = 0;

    if (unwinder->cached_module_count != unwinder->process->modules.count) {
        unwinder->cached_module_count = unwinder->process->modules.count;
        memset(unwinder->cache, 0, sizeof unwinder->cache);
    }
    while (count < capacity && could_be_code(frame.ip)) {
        if (frame.ip >= border->start && frame.ip < border->end) {
            border->reached = frame;
            break;
        }

        uint64_t address = is_interrupted ? frame.ip : frame.ip - 1;
        const struct frame_rule *rule = rule_at(unwinder, address);
        bool has_rule = rule->is_known && (is_interrupted || !rule->is_leaf_only);

        addresses[count++] = address;
        if (has_rule && rule->is_outermost)
            return (struct unwind_result){without_start_up(unwinder, addresses, count), false};
        is_interrupted = has_rule && rule->is_signal;
        if (has_rule ? step_by_rule(rule, input, &frame) : step_by_frame_pointer(input, &frame))
            continue;

        /* With no copy at all, the caller has settled for frame pointers. */
        bool is_whole = (!has_rule || rule->has_frame_pointer || input->stack_size == 0) &&
                        follow_chain(unwinder, input, frame.fp, addresses, capacity, &count);
        return (struct unwind_result){count, !is_whole};
    }
    /* Fiber stacks commonly end in a return address of 0. */
    return (struct unwind_result){count, frame.ip != 0 || input->has_holes};
}
