#include "arch/x86/origins.h"

#include <string.h>

/* The functions that are analysed have up to a third of this. */
#define INSTRUCTIONS_MAX 8192
#define PASSES_MAX 32
/* A place is a register, or one of the first words below rbp, to which registers are spilled. */
#define SPILLS 16
#define PLACES (X86_NO_REGISTER + SPILLS)

typedef const struct x86_instruction *origin;

enum progress {
    UNREACHED,
    CHANGED, /* its origins have yet to be passed on */
    SETTLED,
};

const struct x86_instruction x86_arguments[2];

/* 0 if the operand is no spilled word. */
static unsigned spill_place(const struct x86_operand *operand)
{
    if (operand->kind != X86_OPERAND_FIELD || operand->reg != X86_BP || operand->value >= 0 ||
        operand->value < -X86_WORD * (int64_t)SPILLS)
        return 0;
    return X86_NO_REGISTER + (-operand->value - 1) / X86_WORD;
}

static bool is_constant(origin move, int64_t *value)
{
    if (!move || move->operation != X86_MOVE || move->second.kind != X86_OPERAND_CONSTANT ||
        move->first.size < 4)
        return false;
    *value = move->first.size == 4 ? (uint32_t)move->second.value : move->second.value;
    return true;
}

/* The origin of what `at` writes. */
static origin origin_of_result(const struct x86_instruction *at)
{
    bool is_register = at->second.kind == X86_OPERAND_REGISTER;
    unsigned from = is_register ? at->second.reg : spill_place(&at->second);
    int64_t value;

    if (at->operation != X86_MOVE || (!is_register && !from))
        return at;

    origin copied = at->origins[from];

    if (at->first.size == X86_WORD) {
        /* A callee may change a local variable through a pointer, so only arguments are reloaded.
         */
        return is_register || copied == X86_FIRST_ARGUMENT || copied == X86_SECOND_ARGUMENT ? copied
                                                                                            : at;
    }
    return is_register && at->first.size == 4 && is_constant(copied, &value) &&
                   value == (uint32_t)value
               ? copied
               : at;
}

/* Where paths meet, an origin is kept if they agree on it, or on its constant. */
static void merge(const struct x86_instruction *into, const origin *origins, uint8_t *progress)
{
    if (*progress == UNREACHED) {
        memcpy(into->origins, origins, sizeof(origin[PLACES]));
        *progress = CHANGED;
        return;
    }
    for (unsigned place = 0; place < PLACES; place++) {
        origin *known = &into->origins[place];
        int64_t one, other;

        if (!*known || *known == origins[place] ||
            (is_constant(*known, &one) && is_constant(origins[place], &other) && one == other))
            continue;
        *known = NULL;
        *progress = CHANGED;
    }
}

/* Passes each change on to the instructions that can follow. False if there was no change. */
static bool propagate(const x86_code *code, unsigned callee_saved, uint8_t *progress)
{
    bool has_changed = false;

    for (size_t i = 0; i < code->count; i++) {
        const struct x86_instruction *at = &code->items[i];
        origin after[PLACES];

        if (progress[i] != CHANGED)
            continue;
        progress[i] = SETTLED;
        has_changed = true;

        const struct x86_instruction *target = x86_jump_target(code, at);
        unsigned written = at->operation == X86_CALL ? ~callee_saved : at->written;
        origin result = origin_of_result(at);

        memcpy(after, at->origins, sizeof after);
        if (spill_place(&at->first))
            after[spill_place(&at->first)] = result;
        for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++)
            after[reg] = written >> reg & 1 ? result : after[reg];
        if (target)
            merge(target, after, &progress[target - code->items]);
        if (x86_falls_through(at) && i + 1 < code->count)
            merge(at + 1, after, &progress[i + 1]);
    }
    return has_changed;
}

void x86_trace_origins(const x86_code *code, unsigned callee_saved)
{
    if (!code->count || code->count > INSTRUCTIONS_MAX || code->items->origins)
        return;

    origin *table = xcalloc(code->count, sizeof(origin[PLACES]));
    uint8_t progress[INSTRUCTIONS_MAX] = {CHANGED};
    bool is_led_to = true;

    for (size_t i = 0; i < code->count; i++) {
        struct x86_instruction *at = &code->items[i];

        at->origins = table + i * PLACES;
        /* What nothing leads to is padding, or else the target of a jump table, with any values. */
        is_led_to |= at->jumps_here > 0;
        if (!is_led_to && at->operation != X86_NOP)
            progress[i] = CHANGED;
        is_led_to = (is_led_to || progress[i] == CHANGED) && x86_falls_through(at);
    }
    table[X86_DI] = X86_FIRST_ARGUMENT;
    table[X86_SI] = X86_SECOND_ARGUMENT;
    for (int pass = 0; pass < PASSES_MAX; pass++) {
        if (!propagate(code, callee_saved, progress))
            return;
    }
    memset(table, 0, code->count * sizeof(origin[PLACES]));
}

origin x86_origin(const struct x86_instruction *at, enum x86_register reg)
{
    return at->origins && reg < X86_NO_REGISTER ? at->origins[reg] : NULL;
}

origin x86_origin_behind(const struct x86_instruction *at, enum x86_register reg)
{
    origin pointer = x86_origin(at, reg);
    unsigned place =
        pointer && pointer->operation == X86_LOAD_ADDRESS ? spill_place(&pointer->second) : 0;

    return place ? at->origins[place] : NULL;
}

bool x86_constant_at(const struct x86_instruction *at, enum x86_register reg, int64_t *value)
{
    return is_constant(x86_origin(at, reg), value);
}
