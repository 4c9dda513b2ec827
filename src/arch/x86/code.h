/* Decoded x86-64 code: what its instructions do, and what a uprobe on each would cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "target/elf/elf_file.h"

/* Each stands for the register in any width. R8 to R15 follow X86_DI. */
enum x86_register {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_NO_REGISTER = 16,
};

/* The registers that a call leaves as they were, in the System V ABI: a bit for each. */
#define X86_CALLEE_SAVED (1U << X86_BX | 1U << X86_SP | 1U << X86_BP | 0xf000U)

#define X86_OPCODE_CALL 0xe8
#define X86_OPCODE_JUMP 0xe9
#define X86_BRANCH_SIZE 5 /* of those two */

enum x86_operation {
    X86_OTHER,
    X86_NOP,
    X86_MOVE, /* `xor r, r` counts as a move of 0 */
    X86_LOAD_ADDRESS,
    X86_TEST,
    X86_COMPARE_EXCHANGE,
    X86_SET_IF_ZERO,
    /* From here on, execution may go on elsewhere. */
    X86_CALL,
    X86_JUMP,
    X86_JUMP_IF_ZERO,
    X86_JUMP_IF_NOT_ZERO,
    X86_JUMP_IF_OTHER,
    X86_RETURN,
};

/* What some of the X86_OTHER do, for following a pointer through them. */
enum x86_effect {
    X86_EFFECT_OTHER,
    X86_ADD,
    X86_SUBTRACT,
    X86_PUSH,
    X86_POP,
    X86_MOVE_IF,
};

enum x86_operand_kind {
    X86_OPERAND_OTHER,
    X86_OPERAND_REGISTER,
    X86_OPERAND_CONSTANT,     /* also the address that a direct call or jump goes to */
    X86_OPERAND_GLOBAL,       /* memory at `value`, addressed from the instruction pointer */
    X86_OPERAND_THREAD_LOCAL, /* memory at the thread pointer + `value` + `reg`, if there is one */
    X86_OPERAND_FIELD,        /* memory at `reg` + `value` */
    X86_OPERAND_ELEMENT,      /* the same, plus a multiple of some other register */
};

struct x86_operand {
    enum x86_operand_kind kind;
    enum x86_register reg;
    int64_t value;
    uint8_t size;
};

enum x86_probe_kind {
    X86_PROBE_REFUSED,
    /* The kernel runs a copy, and takes a second trap after it. The copy is in an [uprobes]
     * mapping, which stays in the process for good and makes CRIU refuse it. */
    X86_PROBE_STEPPED,
    X86_PROBE_EMULATED, /* on every kernel that we support */
};

struct x86_instruction {
    uint64_t address;
    enum x86_operation operation;
    enum x86_effect effect;
    struct x86_operand first, second; /* in Intel's order: the destination is first */
    enum x86_probe_kind probe;
    uint16_t written; /* a bit for each enum x86_register */
    uint16_t jumps_here;
    uint8_t condition;  /* of an emulated conditional jump, as encoded; the lowest bit negates it */
    bool never_returns; /* for the caller to set on a call, if it knows the callee */
};

/* One function. Release it with free(code.items). */
typedef NAMED_VEC(machine_code, struct x86_instruction) x86_code;

/* Decodes a function from its start. False, with `code` empty, if any of it is no instruction. */
bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address, x86_code *code);

/* Likewise for a file's function, even a stripped one. False too if none starts at `address`. */
bool x86_decode_function(const struct elf_file *file, uint64_t address, x86_code *code);

/* Likewise for a function whose size is known from elsewhere. */
bool x86_decode_range(const struct elf_file *file, uint64_t address, size_t size, x86_code *code);

/* The instruction that starts at `address`, or NULL. */
const struct x86_instruction *x86_instruction_at(const x86_code *code, uint64_t address);

static inline bool x86_is_direct_jump(const struct x86_instruction *at)
{
    return at->operation > X86_CALL && at->operation != X86_RETURN &&
           at->first.kind == X86_OPERAND_CONSTANT;
}

/* The register's place, in words, among those that the kernel saves for a probe. */
unsigned x86_saved_word(enum x86_register reg);
