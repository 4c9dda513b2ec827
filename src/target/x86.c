#include "target/x86.h"

#include <capstone.h>
#include <stdlib.h>
#include <string.h>
#include <sys/reg.h>

#define OPCODE_CALL 0xe8
#define CALL_SIZE 5
#define TRAILS_MAX 256

static enum x86_register register_of(unsigned name)
{
    static const x86_reg names[X86_NO_REGISTER][5] = {
        {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
        {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
        {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
        {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
        {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
        {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
        {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
        {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
        {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B},
    };

    for (unsigned reg = 0; name != X86_REG_INVALID && reg < X86_NO_REGISTER; reg++)
        for (size_t width = 0; width < ARRAY_SIZE(names[reg]); width++)
            if (names[reg][width] == name)
                return reg;
    return X86_NO_REGISTER;
}

static struct x86_operand operand_of(const cs_insn *decoded, unsigned index)
{
    const cs_x86_op *raw = &decoded->detail->x86.operands[index];
    struct x86_operand operand = {.reg = X86_NO_REGISTER};

    if (index >= decoded->detail->x86.op_count)
        return operand;
    operand.size = raw->size;
    if (raw->type == X86_OP_REG) {
        operand.reg = register_of(raw->reg);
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
        operand.reg = register_of(raw->mem.base);
        operand.value = raw->mem.disp;
    } else if (raw->type == X86_OP_MEM && raw->mem.segment == X86_REG_INVALID &&
               raw->mem.index == X86_REG_INVALID && register_of(raw->mem.base) != X86_NO_REGISTER) {
        operand.kind = X86_OPERAND_FIELD;
        operand.reg = register_of(raw->mem.base);
        operand.value = raw->mem.disp;
    }
    return operand;
}

static enum x86_operation operation_of(csh decoder, const cs_insn *decoded)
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
        return cs_insn_group(decoder, decoded, CS_GRP_JUMP) ? X86_JUMP_IF_OTHER : X86_OTHER;
    }
}

/* Follows branch_setup_xol_ops() and push_setup_xol_ops() in arch/x86/kernel/uprobes.c. */
static bool is_emulated(const uint8_t *bytes)
{
    return bytes[0] == 0x90 || bytes[0] == OPCODE_CALL || bytes[0] == 0xe9 || bytes[0] == 0xeb ||
           (bytes[0] & 0xf0) == 0x70 || (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80) ||
           (bytes[bytes[0] == 0x41] & 0xf8) == 0x50;
}

/* What some kernel turns down, and what is not safe to step: traps and vector encodings. */
static bool is_refused(csh decoder, const cs_insn *decoded, enum x86_operation operation)
{
    static const uint8_t bad_bytes[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xc4, 0xc5, 0x62, 0x8e};
    static const uint8_t harmless_prefixes[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    bool has_size_prefix = false;
    size_t at = 0;

    while (at + 1 < decoded->size &&
           memchr(harmless_prefixes, decoded->bytes[at], sizeof harmless_prefixes))
        has_size_prefix |= decoded->bytes[at++] == 0x66;
    return memchr(bad_bytes, decoded->bytes[at], sizeof bad_bytes) ||
           (has_size_prefix && (operation >= X86_CALL || decoded->bytes[at] == 0x90)) ||
           decoded->id == X86_INS_UD2 || decoded->id == X86_INS_HLT ||
           cs_insn_group(decoder, decoded, CS_GRP_INT) ||
           cs_insn_group(decoder, decoded, CS_GRP_PRIVILEGE);
}

static uint16_t registers_written(csh decoder, const cs_insn *decoded)
{
    cs_regs read, written;
    uint8_t read_count, written_count;
    unsigned mask = 0;

    if (cs_regs_access(decoder, decoded, read, &read_count, written, &written_count) != CS_ERR_OK)
        return UINT16_MAX;
    for (unsigned i = 0; i < written_count; i++)
        mask |= 1U << register_of(written[i]);
    /* Capstone 4 leaves out the accumulator of cmpxchg. */
    if (decoded->id == X86_INS_CMPXCHG)
        mask |= 1U << X86_AX;
    return (uint16_t)mask;
}

static struct x86_instruction instruction_of(csh decoder, const cs_insn *decoded)
{
    const cs_x86_op *raw = decoded->detail->x86.operands;
    struct x86_instruction instruction = {
        .address = decoded->address,
        .operation = operation_of(decoder, decoded),
        .first = operand_of(decoded, 0),
        .second = operand_of(decoded, 1),
        .written = registers_written(decoder, decoded),
    };

    if (decoded->id == X86_INS_XOR && raw[0].type == X86_OP_REG && raw[1].type == X86_OP_REG &&
        raw[0].reg == raw[1].reg) {
        instruction.operation = X86_MOVE;
        instruction.second.kind = X86_OPERAND_CONSTANT;
    }
    if (is_emulated(decoded->bytes))
        instruction.probe = X86_PROBE_EMULATED;
    else if (!is_refused(decoder, decoded, instruction.operation))
        instruction.probe = X86_PROBE_STEPPED;
    return instruction;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t wanted = *(const uint64_t *)key;
    uint64_t address = ((const struct x86_instruction *)item)->address;

    return (wanted > address) - (wanted < address);
}

const struct x86_instruction *x86_instruction_at(const x86_code *code, uint64_t address)
{
    if (!code->items)
        return NULL;
    return bsearch(&address, code->items, code->count, sizeof *code->items, compare_address);
}

static bool is_direct_jump(const struct x86_instruction *at)
{
    return at->operation > X86_CALL && at->operation != X86_RETURN &&
           at->first.kind == X86_OPERAND_CONSTANT;
}

static bool falls_through(const struct x86_instruction *at)
{
    return at->operation != X86_JUMP && at->operation != X86_RETURN && !at->never_returns;
}

static void count_jumps(x86_code *code)
{
    vec_each (jump, code) {
        if (!is_direct_jump(jump))
            continue;

        const struct x86_instruction *target = x86_instruction_at(code, jump->first.value);

        if (target && target->jumps_here < UINT16_MAX)
            code->items[target - code->items].jumps_here++;
    }
}

bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address, x86_code *code)
{
    csh decoder;

    *code = (x86_code){0};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return false;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);

    cs_insn *decoded = cs_malloc(decoder);

    while (decoded && size > 0 && cs_disasm_iter(decoder, &bytes, &size, &address, decoded))
        *vec_push(code) = instruction_of(decoder, decoded);
    if (decoded)
        cs_free(decoded, 1);
    cs_close(&decoder);
    if (size > 0) {
        free(code->items);
        *code = (x86_code){0};
        return false;
    }
    count_jumps(code);
    return true;
}

static bool writes(const struct x86_instruction *instruction, enum x86_register reg)
{
    return instruction->operation == X86_CALL || instruction->written & 1U << reg;
}

/* A place from which to walk backwards, and the register that holds the value there. */
struct trail {
    const struct x86_instruction *at;
    enum x86_register reg;
    bool is_32_bits;
};

struct constant_search {
    struct trail trails[TRAILS_MAX];
    size_t count;
    bool is_known;
    int64_t value;
};

/* Steps back over `before`. False if the value is no constant, or not the one on other paths. */
static bool step_back(struct constant_search *search, struct trail trail,
                      const struct x86_instruction *before)
{
    if (writes(before, trail.reg)) {
        if (before->operation != X86_MOVE || before->first.size < 4)
            return false;
        trail.is_32_bits |= before->first.size == 4;
        if (before->second.kind == X86_OPERAND_CONSTANT) {
            int64_t value = before->second.value;

            value = trail.is_32_bits ? (uint32_t)value : value;
            if (search->is_known && search->value != value)
                return false;
            search->is_known = true;
            search->value = value;
            return true;
        }
        if (before->second.kind != X86_OPERAND_REGISTER)
            return false;
        trail.reg = before->second.reg;
    }
    for (const struct trail *seen = search->trails; seen < search->trails + search->count; seen++)
        if (seen->at == before && seen->reg == trail.reg && seen->is_32_bits == trail.is_32_bits)
            return true;
    if (search->count == TRAILS_MAX)
        return false;
    trail.at = before;
    search->trails[search->count++] = trail;
    return true;
}

bool x86_constant_at(const x86_code *code, const struct x86_instruction *at, enum x86_register reg,
                     int64_t *value)
{
    struct constant_search search = {.trails = {{.at = at, .reg = reg}}, .count = 1};

    for (size_t i = 0; i < search.count; i++) {
        struct trail trail = search.trails[i];

        /* The entry, and the target of a jump table, can be reached with any value. */
        if (trail.at == code->items || (!falls_through(trail.at - 1) && trail.at->jumps_here == 0))
            return false;
        if (falls_through(trail.at - 1) && !step_back(&search, trail, trail.at - 1))
            return false;
        if (trail.at->jumps_here == 0)
            continue;
        vec_each (jump, code)
            if (is_direct_jump(jump) && (uint64_t)jump->first.value == trail.at->address &&
                !step_back(&search, trail, jump))
                return false;
    }
    *value = search.value;
    return search.is_known;
}

bool x86_may_call(const uint8_t *bytes, size_t size, uint64_t address, uint64_t target)
{
    for (size_t at = 0; at + CALL_SIZE <= size; at++) {
        int32_t distance;

        if (bytes[at] != OPCODE_CALL)
            continue;
        memcpy(&distance, bytes + at + 1, sizeof distance);
        if (address + at + CALL_SIZE + (uint64_t)distance == target)
            return true;
    }
    return false;
}

const struct x86_instruction *x86_entry_site(const x86_code *code, enum x86_register kept)
{
    const struct x86_instruction *stepped = NULL;

    vec_each (at, code) {
        if (at != code->items && at->jumps_here > 0)
            break;
        if (at->probe == X86_PROBE_EMULATED)
            return at;
        if (at->probe == X86_PROBE_STEPPED && !stepped)
            stepped = at;
        if (at->operation >= X86_CALL || writes(at, kept))
            break;
    }
    return stepped;
}

/* The next instruction that does more than pad or spill, if it can only be reached from `at`. */
static const struct x86_instruction *next_of_note(const x86_code *code,
                                                  const struct x86_instruction *at)
{
    while (++at < code->items + code->count && at->jumps_here == 0) {
        bool is_copy = at->operation == X86_MOVE && at->second.kind != X86_OPERAND_CONSTANT;

        if (at->operation != X86_NOP && (!is_copy || writes(at, X86_AX)))
            return at;
    }
    return NULL;
}

static bool is_eax(const struct x86_operand *operand)
{
    return operand->kind == X86_OPERAND_REGISTER && operand->reg == X86_AX && operand->size == 4;
}

const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call)
{
    const struct x86_instruction *end = code->items + code->count;
    const struct x86_instruction *test = next_of_note(code, call);

    if (!test || test->operation != X86_TEST || !is_eax(&test->first) || !is_eax(&test->second))
        return NULL;

    const struct x86_instruction *jump = next_of_note(code, test);
    const struct x86_instruction *site = NULL;

    if (jump && jump->operation == X86_JUMP_IF_ZERO) {
        site = jump + 1;
        if (site == end || site->jumps_here > 0)
            return NULL;
    } else if (jump && jump->operation == X86_JUMP_IF_NOT_ZERO) {
        site = x86_instruction_at(code, jump->first.value);
        if (!site || site == code->items || site->jumps_here > 1 || falls_through(site - 1))
            return NULL;
    }
    /* Go pads with 66 90, which the kernel refuses. */
    while (site && site->operation == X86_NOP && site->probe == X86_PROBE_REFUSED &&
           site + 1 < end && site[1].jumps_here == 0)
        site++;
    return site;
}

const struct x86_instruction *x86_result_site(const x86_code *code,
                                              const struct x86_instruction *call)
{
    size_t next = call - code->items + 1;
    x86_code rest = {code->items + next, code->count - next, 0};

    return rest.count && rest.items->jumps_here == 0 ? x86_entry_site(&rest, X86_AX) : NULL;
}

/* The next instruction but for padding and moves that spare `kept`, if only `at` leads to it. */
static const struct x86_instruction *next_sparing(const x86_code *code,
                                                  const struct x86_instruction *at, unsigned kept)
{
    while (++at < code->items + code->count && at->jumps_here == 0 && !(at->written & kept)) {
        /* A move of a constant may be a xor, which sets the flags. */
        bool is_copy = at->operation == X86_MOVE && at->second.kind != X86_OPERAND_CONSTANT;

        if (at->operation != X86_NOP && !is_copy)
            return at;
    }
    return NULL;
}

static bool is_low_byte(const struct x86_operand *operand, enum x86_register reg)
{
    return operand->kind == X86_OPERAND_REGISTER && operand->reg == reg && operand->size == 1;
}

const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange)
{
    if (exchange->first.kind != X86_OPERAND_FIELD || writes(exchange, exchange->first.reg))
        return NULL;

    unsigned base = 1U << exchange->first.reg;
    const struct x86_instruction *at = next_sparing(code, exchange, base);

    if (!at || at->operation != X86_SET_IF_ZERO || at->first.kind != X86_OPERAND_REGISTER)
        return NULL;

    enum x86_register outcome = at->first.reg;

    at = next_sparing(code, at, base | 1U << outcome);
    if (!at || at->operation != X86_TEST || !is_low_byte(&at->first, outcome) ||
        !is_low_byte(&at->second, outcome))
        return NULL;
    at = next_sparing(code, at, base);
    return at && (at->operation == X86_JUMP_IF_ZERO || at->operation == X86_JUMP_IF_NOT_ZERO)
               ? at
               : NULL;
}

unsigned x86_saved_word(enum x86_register reg)
{
    static const unsigned words[X86_NO_REGISTER] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
                                                    R8,  R9,  R10, R11, R12, R13, R14, R15};

    return words[reg];
}
