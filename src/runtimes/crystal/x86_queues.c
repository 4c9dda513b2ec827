#include "runtimes/crystal/x86_queues.h"

#include <string.h>

#include "arch/x86/sites.h"
#include "runtimes/crystal/x86_sites.h"

#define PUSH_INSTRUCTIONS_MAX 48
#define CANDIDATES_MAX 4096

static const struct x86_instruction *end_of(const x86_code *function)
{
    return function->items + function->count;
}

static bool stores_word(const struct x86_instruction *at, enum x86_operand_kind place)
{
    return at->operation == X86_MOVE && at->first.kind == place && at->first.size == X86_WORD &&
           at->second.kind == X86_OPERAND_REGISTER;
}

/* After `fiber.list_next = @head` comes `@head = fiber`. */
static bool is_list_push(const x86_code *function, const struct x86_instruction *link)
{
    enum x86_register fiber = link->first.reg;

    for (const struct x86_instruction *at = link + 1;
         at < end_of(function) && at->operation < X86_CALL && !(at->written & 1U << fiber); at++) {
        if (stores_word(at, X86_OPERAND_FIELD) && at->second.reg == fiber)
            return true;
    }
    return false;
}

/* A cheap filter: do the bytes read as `mov [reg + offset], reg`, with a base other than RSP? */
static bool may_store_at(const uint8_t *bytes, uint32_t offset)
{
    bool has_index_byte = (bytes[2] & 7) == X86_SP;
    const uint8_t *displacement = bytes + 3 + has_index_byte;

    if ((bytes[0] & 0xf8) != 0x48 || bytes[1] != 0x89 || (has_index_byte && !(bytes[0] & 1)))
        return false;
    return offset <= INT8_MAX
               ? bytes[2] >> 6 == 1 && *displacement == offset
               : bytes[2] >> 6 == 2 && memcmp(displacement, &offset, sizeof offset) == 0;
}

bool crystal_probe_list_pushes(struct runtime *runtime, struct crystal_code *program,
                               const x86_code *required)
{
    uint32_t offset = runtime->config.crystal.contexts.fiber_list_next;
    size_t candidates = 0;
    bool is_found = false;

    for (size_t i = 0; crystal_code_load_text(program) && i + X86_WORD <= program->text_size; i++) {
        if (!may_store_at(program->text + i, offset))
            continue;
        if (++candidates > CANDIDATES_MAX)
            return false;

        const x86_code *function = crystal_code_around(program, program->text_address + i);
        const struct x86_instruction *at =
            function ? x86_instruction_at(function, program->text_address + i) : NULL;

        if (!at || !stores_word(at, X86_OPERAND_FIELD) || !is_list_push(function, at))
            continue;
        if (!crystal_probe_at(
                runtime, program, x86_site_from(function, at, 1U << at->first.reg),
                CRYSTAL_COOKIE(CRYSTAL_SITE_LIST_PUSH, x86_saved_word(at->first.reg), 0)))
            return false;
        is_found |= !required || function == required;
    }
    return is_found;
}

/* `@buffer[index] = fiber` */
static bool probe_deque_store(struct runtime *runtime, struct crystal_code *program,
                              const x86_code *function, const struct x86_instruction *store)
{
    enum x86_register fiber = store->second.reg, buffer = store->first.reg;

    return buffer != X86_NO_REGISTER && store->first.value == 0 &&
           crystal_probe_at(runtime, program,
                            x86_site_from(function, store, 1U << fiber | 1U << buffer),
                            CRYSTAL_COOKIE(CRYSTAL_SITE_DEQUE_STORE, x86_saved_word(fiber),
                                           x86_saved_word(buffer)));
}

bool crystal_probe_deque_method(struct runtime *runtime, struct crystal_code *program,
                                const x86_code *push)
{
    bool is_found = false;

    vec_each (at, push) {
        if (!stores_word(at, X86_OPERAND_ELEMENT))
            continue;
        if (!probe_deque_store(runtime, program, push, at))
            return false;
        is_found = true;
    }
    return is_found;
}

/* The branches on the way are checks for overflow, or skip the wrapping of the index. */
bool crystal_probe_deque_copy(struct runtime *runtime, struct crystal_code *program,
                              struct crystal_reference grow)
{
    const struct x86_instruction *at = grow.at + 1;

    for (int step = 0; step < PUSH_INSTRUCTIONS_MAX && at && at < end_of(grow.function); step++) {
        if (stores_word(at, X86_OPERAND_ELEMENT))
            return probe_deque_store(runtime, program, grow.function, at);
        if (at->operation == X86_CALL || at->operation == X86_RETURN)
            break;
        at = at->operation == X86_JUMP ? x86_jump_target(grow.function, at) : at + 1;
    }
    return false;
}

bool crystal_probe_grabs(struct runtime *runtime, struct crystal_code *program,
                         const x86_code *function)
{
    bool is_found = false;

    vec_each (at, function) {
        if (at->operation != X86_COMPARE_EXCHANGE || at->first.kind != X86_OPERAND_FIELD ||
            at->first.value != runtime->config.crystal.contexts.queue_head)
            continue;

        /* The flags and the old head are still there at the next instruction, padding aside. */
        const struct x86_instruction *next = x86_next(function, at);

        while (next && next->operation == X86_NOP)
            next = x86_next(function, next);
        if (at->second.reg == X86_AX ||
            !crystal_probe_at(
                runtime, program, next,
                CRYSTAL_COOKIE(CRYSTAL_SITE_EXCHANGED, x86_saved_word(at->second.reg), 0)))
            return false;
        is_found = true;
    }
    return is_found;
}
