#include "arch/x86/code.h"

#include <stdlib.h>
#include <string.h>
#include <sys/reg.h>

#include "arch/arch.h"
#include "arch/x86/decoder.h"
#include "base/compare.h"
#include "target/elf/symbol_tables.h"

#define FUNCTION_BYTES_MAX (1 << 20)
#define LEAF_BYTES_MAX 256

static struct x86_operand operand_of(const cs_insn *decoded, unsigned index)
{
    const cs_x86_op *raw = &decoded->detail->x86.operands[index];
    struct x86_operand operand = {.reg = X86_NO_REGISTER};

    if (index >= decoded->detail->x86.op_count)
        return operand;
    operand.size = raw->size;
    if (raw->type == X86_OP_REG) {
        operand.reg = x86_register_named(raw->reg);
        operand.kind = operand.reg == X86_NO_REGISTER ? X86_OPERAND_OTHER : X86_OPERAND_REGISTER;
    } else if (raw->type == X86_OP_IMM) {
        operand.kind = X86_OPERAND_CONSTANT;
        operand.value = raw->imm;
    } else if (raw->type == X86_OP_MEM && raw->mem.base == X86_REG_RIP) {
        operand.kind = X86_OPERAND_GLOBAL;
        operand.value = (int64_t)(decoded->address + decoded->size + (uint64_t)raw->mem.disp);
    } else if (raw->type == X86_OP_MEM && raw->mem.segment == X86_REG_FS &&
               raw->mem.index == X86_REG_INVALID) {
        operand.kind = X86_OPERAND_THREAD_LOCAL;
        operand.reg = x86_register_named(raw->mem.base);
        operand.value = raw->mem.disp;
    } else if (raw->type == X86_OP_MEM && raw->mem.segment == X86_REG_INVALID &&
               x86_register_named(raw->mem.base) != X86_NO_REGISTER) {
        operand.kind = raw->mem.index == X86_REG_INVALID ? X86_OPERAND_FIELD : X86_OPERAND_ELEMENT;
        operand.reg = x86_register_named(raw->mem.base);
        operand.value = raw->mem.disp;
    }
    return operand;
}

static bool is_in_group(const cs_insn *decoded, uint8_t group)
{
    return memchr(decoded->detail->groups, group, decoded->detail->groups_count);
}

static enum x86_operation operation_of(const cs_insn *decoded)
{
    switch (decoded->id) {
    case X86_INS_NOP:
        return X86_NOP;
    case X86_INS_MOV:
    case X86_INS_MOVABS:
        return X86_MOVE;
    case X86_INS_LEA:
        return X86_LOAD_ADDRESS;
    case X86_INS_TEST:
        return X86_TEST;
    case X86_INS_CMPXCHG:
        return X86_COMPARE_EXCHANGE;
    case X86_INS_SETE:
        return X86_SET_IF_ZERO;
    case X86_INS_CALL:
        return X86_CALL;
    case X86_INS_JMP:
        return X86_JUMP;
    case X86_INS_JE:
        return X86_JUMP_IF_ZERO;
    case X86_INS_JNE:
        return X86_JUMP_IF_NOT_ZERO;
    case X86_INS_RET:
        return X86_RETURN;
    default:
        return is_in_group(decoded, CS_GRP_JUMP) ? X86_JUMP_IF_OTHER : X86_OTHER;
    }
}

static enum x86_effect effect_of(const cs_insn *decoded)
{
    switch (decoded->id) {
    case X86_INS_ADD:
        return X86_ADD;
    case X86_INS_SUB:
        return X86_SUBTRACT;
    case X86_INS_PUSH:
        return X86_PUSH;
    case X86_INS_POP:
        return X86_POP;
    default:
        return is_in_group(decoded, X86_GRP_CMOV) ? X86_MOVE_IF : X86_EFFECT_OTHER;
    }
}

/* nop, call, jmp, jcc and push. Follows branch_setup_xol_ops() and push_setup_xol_ops()
 * in arch/x86/kernel/uprobes.c. */
static bool is_emulated(const uint8_t *bytes)
{
    return bytes[0] == 0x90 || bytes[0] == 0xe8 || bytes[0] == 0xe9 || bytes[0] == 0xeb ||
           (bytes[0] & 0xf0) == 0x70 || (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80) ||
           (bytes[bytes[0] == 0x41] & 0xf8) == 0x50;
}

/*
 * What some kernel turns down, and what is not safe to step: traps and vector encodings. Also the
 * long nops: since Linux 6.18 a probe on some of them becomes a call into an [uprobes-trampoline]
 * mapping (arch_uprobe_optimize), which stays in the process.
 */
static bool is_refused(const cs_insn *decoded, enum x86_operation operation)
{
    static const uint8_t bad_bytes[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xc4, 0xc5, 0x62, 0x8e};
    static const uint8_t harmless_prefixes[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    bool has_size_prefix = false;
    size_t at = 0;

    while (at + 1 < decoded->size &&
           memchr(harmless_prefixes, decoded->bytes[at], sizeof harmless_prefixes))
        has_size_prefix |= decoded->bytes[at++] == 0x66;
    return memchr(bad_bytes, decoded->bytes[at], sizeof bad_bytes) || operation == X86_NOP ||
           (has_size_prefix && (operation >= X86_CALL || decoded->bytes[at] == 0x90)) ||
           decoded->id == X86_INS_UD2 || decoded->id == X86_INS_HLT ||
           is_in_group(decoded, CS_GRP_INT) || is_in_group(decoded, CS_GRP_PRIVILEGE);
}

/* Capstone 4 gets the length of these wrong, and would go on from the middle of an instruction. */
static bool has_doubtful_length(const cs_insn *decoded)
{
    return decoded->detail->x86.avx_rm != X86_AVX_RM_INVALID || decoded->id == X86_INS_UD0 ||
           decoded->id == X86_INS_UD2B;
}

bool x86_decode_one(const uint8_t *bytes, size_t size, uint64_t address,
                    struct x86_instruction *instruction)
{
    struct x86_disassembly disassembly;
    const cs_insn *decoded = &disassembly.instruction;
    const cs_x86_op *raw = disassembly.detail.x86.operands;

    if (!x86_disassemble(bytes, size, address, &disassembly) || has_doubtful_length(decoded))
        return false;
    *instruction = (struct x86_instruction){
        .address = address,
        .size = decoded->size,
        .operation = operation_of(decoded),
        .effect = effect_of(decoded),
        .first = operand_of(decoded, 0),
        .second = operand_of(decoded, 1),
        /* Capstone 4 leaves out the accumulator of cmpxchg. */
        .written = decoded->id == X86_INS_CMPXCHG ? 1U << X86_AX : 0,
        .condition = decoded->bytes[decoded->bytes[0] == 0x0f] & 0xf,
    };
    for (unsigned i = 0; i < disassembly.written_count; i++)
        instruction->written |= 1U << x86_register_named(disassembly.written[i]);
    if (decoded->id == X86_INS_XOR && raw[0].type == X86_OP_REG && raw[1].type == X86_OP_REG &&
        raw[0].reg == raw[1].reg) {
        instruction->operation = X86_MOVE;
        instruction->second.kind = X86_OPERAND_CONSTANT;
    }
    if (is_emulated(decoded->bytes))
        instruction->probe = X86_PROBE_EMULATED;
    else if (!is_refused(decoded, instruction->operation))
        instruction->probe = X86_PROBE_STEPPED;
    return true;
}

static int compare_extent(const void *address, const void *instruction)
{
    const struct x86_instruction *at = instruction;

    return *(const uint64_t *)address - at->address < at->size ? 0 : compare_address(address, at);
}

const struct x86_instruction *x86_instruction_around(const x86_code *code, uint64_t address)
{
    return code->items
               ? bsearch(&address, code->items, code->count, sizeof *code->items, compare_extent)
               : NULL;
}

const struct x86_instruction *x86_instruction_at(const x86_code *code, uint64_t address)
{
    const struct x86_instruction *at = x86_instruction_around(code, address);

    return at && at->address == address ? at : NULL;
}

void x86_code_free(x86_code *code)
{
    if (code->items)
        free(code->items->origins);
    free(code->items);
    *code = (x86_code){0};
}

x86_code x86_decode(const uint8_t *bytes, size_t size, uint64_t address)
{
    x86_code code = {0};

    for (size_t at = 0; at < size; at += code.items[code.count - 1].size) {
        if (!x86_decode_one(bytes + at, size - at, address + at, vec_push(&code))) {
            x86_code_free(&code);
            break;
        }
    }
    vec_each (jump, &code) {
        const struct x86_instruction *target = x86_jump_target(&code, jump);

        if (target && target->jumps_here < UINT16_MAX)
            code.items[target - code.items].jumps_here++;
    }
    return code;
}

x86_code x86_decode_range(const struct elf_file *file, uint64_t address, size_t size)
{
    uint8_t *bytes = size <= FUNCTION_BYTES_MAX ? xcalloc(size, 1) : NULL;
    x86_code code = {0};

    if (bytes && elf_file_read(file, address, bytes, size))
        code = x86_decode(bytes, size, address);
    free(bytes);
    return code;
}

x86_code x86_decode_function(const struct elf_file *file, uint64_t address)
{
    struct elf_section function;

    if (!symbol_tables_function_at(file, address, &function) || function.address != address)
        return (x86_code){0};
    return x86_decode_range(file, address, function.size);
}

bool arch_has_no_frame_at(const struct elf_file *file, uint64_t address)
{
    uint8_t bytes[LEAF_BYTES_MAX];
    size_t size = sizeof bytes;
    struct x86_instruction at;

    /* The linkage table is often the last thing in its segment. */
    while (size > 0 && !elf_file_read(file, address, bytes, size))
        size--;
    /* Every path has the same stack depth, so a conditional jump is not followed. */
    for (size_t i = 0; x86_decode_one(bytes + i, size - i, address + i, &at); i += at.size) {
        bool may_trap = at.probe == X86_PROBE_REFUSED && at.operation != X86_NOP;

        if (at.operation == X86_RETURN ||
            (at.operation == X86_JUMP && at.first.kind == X86_OPERAND_GLOBAL))
            return true;
        if (may_trap || at.operation == X86_CALL || at.operation == X86_JUMP ||
            at.written & (1U << X86_SP | 1U << X86_BP))
            break;
    }
    return false;
}

unsigned x86_saved_word(enum x86_register reg)
{
    static const unsigned words[X86_NO_REGISTER] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
                                                    R8,  R9,  R10, R11, R12, R13, R14, R15};

    return words[reg];
}
