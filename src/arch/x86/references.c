#include "arch/references.h"

#include <string.h>

/* By kind: lea, call, jmp, and an indirect call or jmp. */
static const uint8_t opcodes[] = {0x8d, 0xe8, 0xe9, 0xff};

/* A ModRM byte of 00rrr101 means [rip + distance]. After 0xff, rrr is 2 for call and 4 for jmp. */
static bool is_relative(enum code_reference_kind kind, uint8_t modrm)
{
    return kind == CODE_TAKES_ADDRESS ? (modrm & 0xc7) == 0x05 : modrm == 0x15 || modrm == 0x25;
}

bool code_reference_next(struct code_reference *reference)
{
    const struct elf_chunk *chunk = &reference->chunk;

    while (reference->kinds_left || elf_chunk_next(&reference->chunk)) {
        reference->kinds_left = reference->kinds_left ?: reference->kinds;

        unsigned index = __builtin_ctz(reference->kinds_left);
        const uint8_t *at =
            memchr(chunk->bytes + reference->next, opcodes[index], chunk->size - reference->next);
        int32_t distance;

        reference->kind = 1U << index;
        reference->next = at ? at + 1 - chunk->bytes : 0;
        if (!at) {
            reference->kinds_left &= ~reference->kind;
            continue;
        }
        if (reference->kind & (CODE_TAKES_ADDRESS | CODE_BRANCHES_VIA) &&
            !is_relative(reference->kind, *++at))
            continue;
        memcpy(&distance, at + 1, sizeof distance);
        reference->place = chunk->address + (at + 1 - chunk->bytes);
        reference->target = reference->place + sizeof distance + (uint64_t)distance;
        return true;
    }
    return false;
}
