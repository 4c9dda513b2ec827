#include "arch/x86/sites.h"

#include <string.h>

#define REF_PATHS_MAX 256

static bool falls_through(const struct x86_instruction *at)
{
    return at->operation != X86_JUMP && at->operation != X86_RETURN && !at->never_returns;
}

static bool writes(const struct x86_instruction *instruction, enum x86_register reg)
{
    return instruction->operation == X86_CALL || instruction->written & 1U << reg;
}

/* A place from which to walk backwards, and the register that holds the value there. */
struct ref_path {
    const struct x86_instruction *at;
    enum x86_register reg;
    bool is_32_bits;
};

struct constant_search {
    struct ref_path ref_paths[REF_PATHS_MAX];
    size_t count;
    bool is_known;
    int64_t value;
};

/* Steps back over `before`. False if the value is no constant, or not the one on other paths. */
static bool step_back(struct constant_search *search, struct ref_path ref_path,
                      const struct x86_instruction *before)
{
    if (writes(before, ref_path.reg)) {
        if (before->operation != X86_MOVE || before->first.size < 4)
            return false;
        ref_path.is_32_bits |= before->first.size == 4;
        if (before->second.kind == X86_OPERAND_CONSTANT) {
            int64_t value = before->second.value;

            value = ref_path.is_32_bits ? (uint32_t)value : value;
            if (search->is_known && search->value != value)
                return false;
            search->is_known = true;
            search->value = value;
            return true;
        }
        if (before->second.kind != X86_OPERAND_REGISTER)
            return false;
        ref_path.reg = before->second.reg;
    }
    for (const struct ref_path *seen = search->ref_paths; seen < search->ref_paths + search->count;
         seen++)
        if (seen->at == before && seen->reg == ref_path.reg &&
            seen->is_32_bits == ref_path.is_32_bits)
            return true;
    if (search->count == REF_PATHS_MAX)
        return false;
    ref_path.at = before;
    search->ref_paths[search->count++] = ref_path;
    return true;
}

bool x86_constant_at(const x86_code *code, const struct x86_instruction *at, enum x86_register reg,
                     int64_t *value)
{
    struct constant_search search = {.ref_paths = {{.at = at, .reg = reg}}, .count = 1};

    for (size_t i = 0; i < search.count; i++) {
        struct ref_path ref_path = search.ref_paths[i];

        /* The entry, and the target of a jump table, can be reached with any value. */
        if (ref_path.at == code->items ||
            (!falls_through(ref_path.at - 1) && ref_path.at->jumps_here == 0))
            return false;
        if (falls_through(ref_path.at - 1) && !step_back(&search, ref_path, ref_path.at - 1))
            return false;
        if (ref_path.at->jumps_here == 0)
            continue;
        vec_each (jump, code)
            if (x86_is_direct_jump(jump) && (uint64_t)jump->first.value == ref_path.at->address &&
                !step_back(&search, ref_path, jump))
                return false;
    }
    *value = search.value;
    return search.is_known;
}

bool x86_may_branch_to(const uint8_t *bytes, uint64_t address, uint64_t target)
{
    int32_t distance;

    memcpy(&distance, bytes + 1, sizeof distance);
    return (bytes[0] == X86_OPCODE_CALL || bytes[0] == X86_OPCODE_JUMP) &&
           address + X86_BRANCH_SIZE + (uint64_t)distance == target;
}

bool x86_may_call(const uint8_t *bytes, size_t size, uint64_t address, uint64_t target)
{
    for (size_t at = 0; at + X86_BRANCH_SIZE <= size; at++) {
        if (bytes[at] == X86_OPCODE_CALL && x86_may_branch_to(bytes + at, address + at, target))
            return true;
    }
    return false;
}

const struct x86_instruction *x86_entry_site(const x86_code *code, enum x86_register kept)
{
    const struct x86_instruction *stepped = NULL;

    vec_each (at, code) {
        if (at != code->items && at->jumps_here > 0)
            break;
        if (at->probe == X86_PROBE_EMULATED)
            return at;
        if (at->probe == X86_PROBE_STEPPED && !stepped)
            stepped = at;
        if (at->operation >= X86_CALL || writes(at, kept))
            break;
    }
    return stepped;
}

const struct x86_instruction *x86_site_from(const x86_code *code, const struct x86_instruction *at,
                                            enum x86_register kept)
{
    size_t index = at - code->items;

    return x86_entry_site(&(x86_code){code->items + index, code->count - index, 0}, kept);
}

const struct x86_instruction *x86_site_up_to(const x86_code *code,
                                             const struct x86_instruction *last)
{
    for (const struct x86_instruction *at = last;; at--) {
        if (at->probe == X86_PROBE_EMULATED)
            return at;
        if (at == code->items || at->jumps_here > 0 || at[-1].operation >= X86_CALL)
            return last;
    }
}

const struct x86_instruction *
x86_follow_value(const x86_code *code, const struct x86_instruction *first, unsigned *holders)
{
    for (const struct x86_instruction *at = first; at < code->items + code->count; at++) {
        if (!*holders || (at != first && at->jumps_here > 0))
            break;
        if (at->probe == X86_PROBE_EMULATED || at->operation >= X86_CALL)
            return at;

        bool is_copy = at->operation == X86_MOVE && at->first.kind == X86_OPERAND_REGISTER &&
                       at->first.size == sizeof(uint64_t) &&
                       at->second.kind == X86_OPERAND_REGISTER && *holders >> at->second.reg & 1;

        *holders = (*holders & ~at->written) | (is_copy ? 1U << at->first.reg : 0);
    }
    return NULL;
}

/* The next instruction that does more than pad or spill, if it can only be reached from `at`. */
static const struct x86_instruction *next_of_note(const x86_code *code,
                                                  const struct x86_instruction *at)
{
    while (++at < code->items + code->count && at->jumps_here == 0) {
        bool is_copy = at->operation == X86_MOVE && at->second.kind != X86_OPERAND_CONSTANT;

        if (at->operation != X86_NOP && (!is_copy || writes(at, X86_AX)))
            return at;
    }
    return NULL;
}

static bool is_eax(const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_REGISTER && operand->reg == X86_AX && operand->size == 4;
}

const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call)
{
    const struct x86_instruction *end = code->items + code->count;
    const struct x86_instruction *test = next_of_note(code, call);

    if (!test || test->operation != X86_TEST || !is_eax(&test->first) || !is_eax(&test->second))
        return NULL;

    const struct x86_instruction *jump = next_of_note(code, test);
    const struct x86_instruction *site = NULL;

    if (jump && jump->operation == X86_JUMP_IF_ZERO) {
        site = jump + 1;
        if (site == end || site->jumps_here > 0)
            return NULL;
    } else if (jump && jump->operation == X86_JUMP_IF_NOT_ZERO) {
        site = x86_instruction_at(code, jump->first.value);
        if (!site || site == code->items || site->jumps_here > 1 || falls_through(site - 1))
            return NULL;
    }
    return site ? x86_site_from(code, site, X86_AX) : NULL;
}

const struct x86_instruction *x86_result_site(const x86_code *code,
                                              const struct x86_instruction *call)
{
    bool has_own_return = call + 1 < code->items + code->count && call[1].jumps_here == 0;

    return has_own_return ? x86_site_from(code, call + 1, X86_AX) : NULL;
}

/* The next instruction but for padding and moves that spare `kept`, if only `at` leads to it. */
static const struct x86_instruction *next_sparing(const x86_code *code,
                                                  const struct x86_instruction *at, unsigned kept)
{
    while (++at < code->items + code->count && at->jumps_here == 0 && !(at->written & kept)) {
        /* A move of a constant may be a xor, which sets the flags. */
        bool is_copy = at->operation == X86_MOVE && at->second.kind != X86_OPERAND_CONSTANT;

        if (at->operation != X86_NOP && !is_copy)
            return at;
    }
    return NULL;
}

static bool is_low_byte(const struct x86_operand *operand, enum x86_register reg)
{
    return operand->kind == X86_OPERAND_REGISTER && operand->reg == reg && operand->size == 1;
}

const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange)
{
    if (exchange->first.kind != X86_OPERAND_FIELD || writes(exchange, exchange->first.reg))
        return NULL;

    unsigned base = 1U << exchange->first.reg;
    const struct x86_instruction *at = next_sparing(code, exchange, base);

    if (!at || at->operation != X86_SET_IF_ZERO || at->first.kind != X86_OPERAND_REGISTER)
        return NULL;

    enum x86_register outcome = at->first.reg;

    at = next_sparing(code, at, base | 1U << outcome);
    if (!at || at->operation != X86_TEST || !is_low_byte(&at->first, outcome) ||
        !is_low_byte(&at->second, outcome))
        return NULL;
    at = next_sparing(code, at, base);
    return at && (at->operation == X86_JUMP_IF_ZERO || at->operation == X86_JUMP_IF_NOT_ZERO)
               ? at
               : NULL;
}
