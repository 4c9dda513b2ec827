/* Decoded x86-64 code: what its instructions do, and what a uprobe on each would cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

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

enum x86_operand_kind {
    X86_OPERAND_OTHER,
    X86_OPERAND_REGISTER,
    X86_OPERAND_CONSTANT,     /* also the address that a direct call or jump goes to */
    X86_OPERAND_GLOBAL,       /* memory at `value`, addressed from the instruction pointer */
    X86_OPERAND_THREAD_LOCAL, /* memory at the thread pointer + `value` + `reg`, if there is one */
    X86_OPERAND_FIELD,        /* memory at `reg` + `value` */
};

struct x86_operand {
    enum x86_operand_kind kind;
    enum x86_register reg;
    int64_t value;
    uint8_t size;
};

enum x86_probe_kind {
    X86_PROBE_REFUSED,
    X86_PROBE_STEPPED,  /* the kernel runs a copy, and takes a second trap after it */
    X86_PROBE_EMULATED, /* on every kernel that we support */
};

struct x86_instruction {
    uint64_t address;
    enum x86_operation operation;
    struct x86_operand first, second; /* in Intel's order: the destination is first */
    enum x86_probe_kind probe;
    uint16_t written; /* a bit for each enum x86_register */
    uint16_t jumps_here;
    bool never_returns; /* for the caller to set on a call, if it knows the callee */
};

/* One function. Release it with free(code.items). */
typedef VEC(struct x86_instruction) x86_code;

/* Decodes a function from its start. False, with `code` empty, if any of it is no instruction. */
bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address, x86_code *code);

/* The instruction that starts at `address`, or NULL. */
const struct x86_instruction *x86_instruction_at(const x86_code *code, uint64_t address);

/* Whether `reg` holds the same constant whenever execution reaches `at`. */
bool x86_constant_at(const x86_code *code, const struct x86_instruction *at, enum x86_register reg,
                     int64_t *value);

/* A cheap filter that decodes nothing: false only if the bytes hold no direct call of `target`. */
bool x86_may_call(const uint8_t *bytes, size_t size, uint64_t address, uint64_t target);

/* The cheapest instruction to probe that every call reaches with `kept` still as it was passed. */
const struct x86_instruction *x86_entry_site(const x86_code *code, enum x86_register kept);

/* The instruction that runs only if `call` returned other than 0 in EAX, which still holds it. */
const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call);

/* The cheapest instruction to probe that only the return from `call` reaches, with AX intact. */
const struct x86_instruction *x86_result_site(const x86_code *code,
                                              const struct x86_instruction *call);

/* The branch on the outcome of a compare-and-exchange of a field. There the zero flag is clear if
 * it succeeded, and the field's register is intact. NULL if the code has another shape. */
const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange);

/* The register's place, in words, among those that the kernel saves for a probe. */
unsigned x86_saved_word(enum x86_register reg);
