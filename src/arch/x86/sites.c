#include "arch/x86/sites.h"

/* Neither touches the flags. A move of a constant may be a xor, which does. */
static bool is_copy_or_padding(const struct x86_instruction *at)
{
    return at->operation == X86_NOP ||
           (at->operation == X86_MOVE && at->second.kind != X86_OPERAND_CONSTANT);
}

const struct x86_instruction *x86_site_from(const x86_code *code, const struct x86_instruction *at,
                                            unsigned kept)
{
    const struct x86_instruction *stepped = NULL;

    for (; at; at = x86_next(code, at)) {
        bool keeps_flags = is_copy_or_padding(at) || at->operation == X86_LOAD_ADDRESS;

        if (at->probe == X86_PROBE_EMULATED)
            return at;
        if (at->probe == X86_PROBE_STEPPED && !stepped)
            stepped = at;
        if (at->operation >= X86_CALL || (at->written | (keeps_flags ? 0 : X86_FLAGS)) & kept)
            break;
    }
    return stepped;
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
    for (const struct x86_instruction *at = first; at && *holders; at = x86_next(code, at)) {
        if (at->probe == X86_PROBE_EMULATED || at->operation >= X86_CALL)
            return at;

        bool is_copy = at->operation == X86_MOVE && at->first.kind == X86_OPERAND_REGISTER &&
                       at->first.size == X86_WORD && at->second.kind == X86_OPERAND_REGISTER &&
                       *holders >> at->second.reg & 1;

        *holders = (*holders & ~at->written) | (is_copy ? 1U << at->first.reg : 0);
    }
    return NULL;
}

/* The next instruction but for copies and padding. NULL if `kept` change, or another path joins. */
static const struct x86_instruction *next_sparing(const x86_code *code,
                                                  const struct x86_instruction *at, unsigned kept)
{
    while ((at = x86_next(code, at)) && !(at->written & kept)) {
        if (!is_copy_or_padding(at))
            return at;
    }
    return NULL;
}

/* The je or jne of a `test reg, reg` of `size` bytes that comes next after `at`. */
static const struct x86_instruction *branch_on(const x86_code *code,
                                               const struct x86_instruction *at,
                                               enum x86_register reg, unsigned size, unsigned kept)
{
    const struct x86_instruction *test = next_sparing(code, at, kept | 1U << reg);

    if (!test || test->operation != X86_TEST || test->first.size != size ||
        test->first.kind != X86_OPERAND_REGISTER || test->first.reg != reg ||
        test->second.kind != X86_OPERAND_REGISTER || test->second.reg != reg)
        return NULL;
    at = next_sparing(code, test, kept);
    return at && (at->operation == X86_JUMP_IF_ZERO || at->operation == X86_JUMP_IF_NOT_ZERO)
               ? at
               : NULL;
}

const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call)
{
    const struct x86_instruction *branch = branch_on(code, call, X86_AX, 4, 1U << X86_AX);

    if (!branch)
        return NULL;
    if (branch->operation == X86_JUMP_IF_ZERO)
        return x86_site_after(code, branch, 1U << X86_AX);

    const struct x86_instruction *target = x86_jump_target(code, branch);

    if (!target || target == code->items || target->jumps_here > 1 || x86_falls_through(target - 1))
        return NULL;
    return x86_site_from(code, target, 1U << X86_AX);
}

const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange)
{
    unsigned base = 1U << exchange->first.reg;
    const struct x86_instruction *set = next_sparing(code, exchange, base);

    if (exchange->first.kind != X86_OPERAND_FIELD || exchange->written & base || !set ||
        set->operation != X86_SET_IF_ZERO || set->first.kind != X86_OPERAND_REGISTER)
        return NULL;
    return branch_on(code, set, set->first.reg, 1, base);
}
