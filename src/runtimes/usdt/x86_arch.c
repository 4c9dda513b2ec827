#include "runtimes/usdt/arch.h"

#include <string.h>

#include "base/memory.h"

enum width {
    QUAD,
    LONG,
    WORD,
    LOW_BYTE,
    HIGH_BYTE,
    WIDTH_COUNT
};

/* In the order of struct pt_regs. */
static const char *const names[][WIDTH_COUNT] = {
    {"r15", "r15d", "r15w", "r15b"},
    {"r14", "r14d", "r14w", "r14b"},
    {"r13", "r13d", "r13w", "r13b"},
    {"r12", "r12d", "r12w", "r12b"},
    {"rbp", "ebp", "bp", "bpl"},
    {"rbx", "ebx", "bx", "bl", "bh"},
    {"r11", "r11d", "r11w", "r11b"},
    {"r10", "r10d", "r10w", "r10b"},
    {"r9", "r9d", "r9w", "r9b"},
    {"r8", "r8d", "r8w", "r8b"},
    {"rax", "eax", "ax", "al", "ah"},
    {"rcx", "ecx", "cx", "cl", "ch"},
    {"rdx", "edx", "dx", "dl", "dh"},
    {"rsi", "esi", "si", "sil"},
    {"rdi", "edi", "di", "dil"},
    {NULL}, /* orig_ax */
    {"rip"},
    {NULL}, /* cs */
    {NULL}, /* flags */
    {"rsp", "esp", "sp", "spl"},
};

bool usdt_register_named(const char *name, struct usdt_register *out)
{
    static const uint8_t sizes[WIDTH_COUNT] = {8, 4, 2, 1, 1};

    for (size_t word = 0; word < ARRAY_SIZE(names); word++) {
        for (enum width width = QUAD; width < WIDTH_COUNT; width++) {
            if (!names[word][width] || strcmp(names[word][width], name) != 0)
                continue;
            *out = (struct usdt_register){
                .word = word,
                .size = sizes[width],
                .shift = width == HIGH_BYTE ? 8 : 0,
                .is_program_counter = strcmp(name, "rip") == 0,
            };
            return true;
        }
    }
    return false;
}

/* Not the longer nops: some kernels refuse them, and some turn them into a call that overwrites
 * the red zone. */
bool usdt_is_nop(const struct elf_file *file, uint64_t address)
{
    uint8_t opcode;

    return elf_file_read(file, address, &opcode, sizeof opcode) && opcode == 0x90;
}
