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

/* A set of registers has a bit for each. These are the callee-saved ones of the System V ABI. */
#define X86_CALLEE_SAVED (1U << X86_BX | 1U << X86_SP | 1U << X86_BP | 0xf000U)

#define X86_WORD 8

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
    uint16_t written;    /* a bit for each enum x86_register */
    uint16_t jumps_here; /* how many direct jumps in its function lead to it */
    uint8_t size;
    uint8_t condition;  /* of an emulated conditional jump, as encoded; the lowest bit negates it */
    bool never_returns; /* for the caller to set on a call, if it knows the callee */
    const struct x86_instruction **origins; /* NULL until x86_trace_origins() */
};

/* One function. A variable that is declared as an X86_CODE is freed as it goes out of scope. */
typedef NAMED_VEC(machine_code, struct x86_instruction) x86_code;
#define X86_CODE __attribute__((cleanup(x86_code_free))) x86_code

void x86_code_free(x86_code *code);

/* Decodes the instruction at the start of `bytes`. False if there is none. */
bool x86_decode_one(const uint8_t *bytes, size_t size, uint64_t address,
                    struct x86_instruction *instruction);

/* Decodes a function from its start. The result is empty if any part of it is no instruction. */
x86_code x86_decode(const uint8_t *bytes, size_t size, uint64_t address);
x86_code x86_decode_range(const struct elf_file *file, uint64_t address, size_t size);

/* Takes the size from .eh_frame, which stripping leaves. Empty if no function starts there. */
x86_code x86_decode_function(const struct elf_file *file, uint64_t address);

/* The instruction that starts at `address`, or NULL. */
const struct x86_instruction *x86_instruction_at(const x86_code *code, uint64_t address);

/* Likewise, but `address` may be any of its bytes. */
const struct x86_instruction *x86_instruction_around(const x86_code *code, uint64_t address);

/* The instruction that follows `at` in memory, or NULL if there is none or a jump leads to it. */
static inline const struct x86_instruction *x86_next(const x86_code *code,
                                                     const struct x86_instruction *at)
{
    return at + 1 < code->items + code->count && !at[1].jumps_here ? at + 1 : NULL;
}

static inline bool x86_is_direct_jump(const struct x86_instruction *at)
{
    return at->operation > X86_CALL && at->operation != X86_RETURN &&
           at->first.kind == X86_OPERAND_CONSTANT;
}

/* NULL unless `at` is a direct jump within the function. */
static inline const struct x86_instruction *x86_jump_target(const x86_code *code,
                                                            const struct x86_instruction *at)
{
    return x86_is_direct_jump(at) ? x86_instruction_at(code, at->first.value) : NULL;
}

static inline bool x86_is_tail_jump(const x86_code *code, const struct x86_instruction *at)
{
    return x86_is_direct_jump(at) && !x86_jump_target(code, at);
}

/* Where a direct call or a tail jump leads; 0 for any other instruction. */
static inline uint64_t x86_callee(const x86_code *code, const struct x86_instruction *at)
{
    bool is_direct_call = at->operation == X86_CALL && at->first.kind == X86_OPERAND_CONSTANT;

    return is_direct_call || x86_is_tail_jump(code, at) ? at->first.value : 0;
}

static inline bool x86_falls_through(const struct x86_instruction *at)
{
    return at->operation != X86_JUMP && at->operation != X86_RETURN && !at->never_returns;
}

/* The register's place, in words, among those that the kernel saves for a probe. */
unsigned x86_saved_word(enum x86_register reg);
