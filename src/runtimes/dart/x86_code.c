#include "runtimes/dart/x86_code.h"

#include <stdlib.h>
#include <string.h>

/* None of the functions that we read comes near this. */
#define INSTRUCTIONS_MAX 8192

const struct x86_instruction dart_arguments[2];

/* Where a function keeps what does not fit its registers: the place in its sources, or 0. */
static unsigned spill_place(const struct x86_operand *operand)
{
    if (operand->kind != X86_OPERAND_FIELD || operand->reg != X86_BP || operand->value >= 0 ||
        operand->value < -8 * DART_SPILLS)
        return 0;
    return X86_NO_REGISTER + (-operand->value - 1) / 8;
}

static bool is_argument(dart_source source)
{
    return source == DART_ARGUMENT || source == DART_SECOND_ARGUMENT;
}

static void step(const struct x86_instruction *at, dart_source *sources)
{
    unsigned written = at->operation == X86_CALL ? ~X86_CALLEE_SAVED : at->written;
    bool moves_word = at->operation == X86_MOVE && at->first.size == 8;
    unsigned stored = spill_place(&at->first), loaded = spill_place(&at->second);
    dart_source source = at;

    if (moves_word && at->second.kind == X86_OPERAND_REGISTER)
        source = sources[at->second.reg];
    else if (moves_word && loaded && is_argument(sources[loaded]))
        source = sources[loaded];
    if (stored)
        sources[stored] = source;
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++) {
        if (written >> reg & 1)
            sources[reg] = source;
    }
}

static void flow_into(struct dart_function *function, bool *is_reached, size_t index,
                      const dart_source *sources)
{
    for (unsigned place = 0; place < DART_PLACES; place++) {
        dart_source *known = &function->sources[index][place];

        *known = !is_reached[index] || *known == sources[place] ? sources[place] : DART_UNKNOWN;
    }
    is_reached[index] = true;
}

/* One pass forwards, so within a loop the sources are those of its first round. */
static struct dart_function function_of(x86_code code)
{
    if (code.count == 0 || code.count > INSTRUCTIONS_MAX) {
        free(code.items);
        return (struct dart_function){0};
    }

    struct dart_function function = {code, xcalloc(code.count, sizeof *function.sources)};
    bool *is_reached = xcalloc(code.count, sizeof *is_reached);

    function.sources[0][X86_DI] = DART_ARGUMENT;
    function.sources[0][X86_SI] = DART_SECOND_ARGUMENT;
    is_reached[0] = true;
    for (size_t i = 0; i < code.count; i++) {
        const struct x86_instruction *at = &code.items[i], *target = NULL;
        dart_source sources[DART_PLACES];

        if (!is_reached[i])
            continue;
        memcpy(sources, function.sources[i], sizeof sources);
        step(at, sources);
        if (at->operation > X86_CALL && at->first.kind == X86_OPERAND_CONSTANT)
            target = x86_instruction_at(&code, at->first.value);
        if (target && target > at)
            flow_into(&function, is_reached, target - code.items, sources);
        if (at->operation != X86_JUMP && at->operation != X86_RETURN && i + 1 < code.count)
            flow_into(&function, is_reached, i + 1, sources);
    }
    free(is_reached);
    return function;
}

struct dart_function dart_function_at(const struct elf_file *file, uint64_t address)
{
    x86_code code = {0};

    if (address)
        x86_decode_function(file, address, &code);
    return function_of(code);
}

struct dart_function dart_function_named(const struct elf_file *file, const char *name)
{
    uint64_t address;

    return dart_function_at(file, elf_file_symbol(file, name, &address) ? address : 0);
}

void dart_function_free(struct dart_function *function)
{
    free(function->code.items);
    free(function->sources);
}

dart_source dart_source_of(const struct dart_function *function, const struct x86_instruction *at,
                           enum x86_register reg)
{
    return reg < X86_NO_REGISTER ? function->sources[at - function->code.items][reg] : DART_UNKNOWN;
}

dart_source dart_source_behind(const struct dart_function *function,
                               const struct x86_instruction *at, enum x86_register reg)
{
    dart_source pointer = dart_source_of(function, at, reg);
    unsigned place =
        pointer && pointer->operation == X86_LOAD_ADDRESS ? spill_place(&pointer->second) : 0;

    return place ? function->sources[at - function->code.items][place] : DART_UNKNOWN;
}

static dart_source base_of(const struct dart_function *function, dart_source at,
                           const struct x86_operand *field)
{
    if (at->operation != X86_MOVE || field->kind != X86_OPERAND_FIELD || field->size != 8)
        return DART_UNKNOWN;
    return dart_source_of(function, at, field->reg);
}

dart_source dart_load_base(const struct dart_function *function, dart_source at)
{
    return at ? base_of(function, at, &at->second) : DART_UNKNOWN;
}

dart_source dart_store_base(const struct dart_function *function, dart_source at)
{
    return at ? base_of(function, at, &at->first) : DART_UNKNOWN;
}

bool dart_is_thread_local(dart_source source, int64_t offset)
{
    return source && source->operation == X86_MOVE &&
           source->second.kind == X86_OPERAND_THREAD_LOCAL &&
           source->second.reg == X86_NO_REGISTER && source->second.value == offset;
}

uint64_t dart_callee(const struct dart_function *function, const struct x86_instruction *at)
{
    if (at->first.kind != X86_OPERAND_CONSTANT)
        return 0;
    if (at->operation == X86_CALL ||
        (at->operation == X86_JUMP && !x86_instruction_at(&function->code, at->first.value)))
        return at->first.value;
    return 0;
}
