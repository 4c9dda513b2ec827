#include "runtimes/jvm/hotspot/x86_frame_edges.h"

#include <string.h>

enum effect {
    NO_EFFECT,
    PUSHES_BP,
    STORES_BP,
    RESERVES, /* as many bytes as its operand says */
};

/* All that MacroAssembler::verified_entry and C1's build_frame emit until the frame is whole. */
static const struct {
    const char *start;
    size_t size;
    enum effect effect;
} instructions[] = {
    {"\x89\x84\x24", 7, NO_EFFECT}, /* mov [rsp - n], eax, which tests the stack's room */
    {"\x55", 1, PUSHES_BP},         /* push rbp */
    {"\x48\x8b\xec", 3, NO_EFFECT}, /* mov rbp, rsp */
    {"\x48\x83\xec", 4, RESERVES},  /* sub rsp, n */
    {"\x48\x81\xec", 7, RESERVES},
    {"\x48\x89\x2c\x24", 4, STORES_BP}, /* mov [rsp + n], rbp */
    {"\x48\x89\x6c\x24", 5, STORES_BP},
    {"\x48\x89\xac\x24", 8, STORES_BP},
    {"\x90", 1, NO_EFFECT}, /* nop */
    {"\x66\x90", 2, NO_EFFECT},
};

static bool starts_with(const uint8_t *code, const char *start)
{
    return memcmp(code, start, strlen(start)) == 0;
}

bool frame_edge_in_prologue(const uint8_t *code, size_t size, uint64_t frame_bytes,
                            struct frame_edge *edge)
{
    const size_t count = sizeof instructions / sizeof *instructions;

    *edge = (struct frame_edge){0};
    while (size && !(edge->has_saved_fp && edge->bytes + 8 == frame_bytes)) {
        uint32_t operand = 0;
        size_t i = 0;

        while (i < count &&
               (instructions[i].size > size || !starts_with(code, instructions[i].start)))
            i++;
        if (i == count)
            return false;
        if (instructions[i].effect == RESERVES)
            memcpy(&operand, code + 3, instructions[i].size - 3);
        edge->bytes += instructions[i].effect == PUSHES_BP ? 8 : operand;
        edge->has_saved_fp |=
            instructions[i].effect == PUSHES_BP || instructions[i].effect == STORES_BP;
        code += instructions[i].size;
        size -= instructions[i].size;
    }
    return edge->bytes + 8 <= frame_bytes;
}

/* It is: add rsp, n; pop rbp; cmp rsp, [r15 + n]; ja to a safepoint; ret. */
bool frame_edge_in_epilogue(const uint8_t code[EDGE_BEFORE_BYTES + EDGE_AFTER_BYTES],
                            struct frame_edge *edge)
{
    static const char near_poll[] = "\x49\x3b\x67", far_poll[] = "\x49\x3b\xa7";
    const uint8_t *at = code + EDGE_BEFORE_BYTES;

    *edge = (struct frame_edge){0};
    if (starts_with(at, "\x5d")) {
        *edge = (struct frame_edge){8, true};
        return true;
    }
    if (starts_with(at, "\x0f\x87"))
        return starts_with(at - 4, near_poll) || starts_with(at - 7, far_poll);
    return starts_with(at, near_poll) || starts_with(at, far_poll) || starts_with(at, "\xc3");
}

uint64_t frame_edge_call_target(const uint8_t code[CALL_BYTES], uint64_t address)
{
    uint64_t target = 0;
    int32_t distance;

    /* mov r10, target; call r10 */
    if (starts_with(code, "\x49\xba") && starts_with(code + 10, "\x41\xff\xd2")) {
        memcpy(&target, code + 2, sizeof target);
    } else if (starts_with(code + CALL_BYTES - 5, "\xe8")) {
        memcpy(&distance, code + CALL_BYTES - 4, sizeof distance);
        target = address + distance;
    }
    return target;
}
