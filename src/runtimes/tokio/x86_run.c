/* What each instruction does in the emulator, and which path takes the next step. */
#include <string.h>
#include <sys/param.h>

#include "runtimes/tokio/x86_emulator.h"

#define TURN_STEPS 16
#define FORKS_MAX 512
#define COPY_BYTES_MAX 128

static int64_t extended(uint64_t bits, unsigned size)
{
    unsigned shift = size && size < X86_WORD ? 64 - 8 * size : 0;

    return (int64_t)(bits << shift) >> shift;
}

static const cs_x86_op *operand(const struct emulator *emulator, unsigned index)
{
    return &emulator->decoded->detail.x86.operands[index];
}

static unsigned operand_count(const struct emulator *emulator)
{
    return emulator->decoded->detail.x86.op_count;
}

static struct emulated_value *vector_named(struct emulator *emulator, unsigned name)
{
    if (name - X86_REG_XMM0 < EMULATOR_VECTORS)
        return emulator->path.vectors[name - X86_REG_XMM0];
    return name - X86_REG_YMM0 < EMULATOR_VECTORS ? emulator->path.vectors[name - X86_REG_YMM0]
                                                  : NULL;
}

static bool is_high_byte(unsigned name)
{
    return name == X86_REG_AH || name == X86_REG_BH || name == X86_REG_CH || name == X86_REG_DH;
}

static struct emulated_value read_register(struct emulator *emulator, unsigned name)
{
    enum x86_register reg = x86_register_named(name);

    if (name == X86_REG_INVALID || name == X86_REG_RIP)
        return emulator_known(name == X86_REG_RIP ? emulator->path.ip : 0);
    if (vector_named(emulator, name))
        return vector_named(emulator, name)[0];
    return reg == X86_NO_REGISTER || is_high_byte(name) ? emulator_unknown(emulator)
                                                        : emulator->path.registers[reg];
}

static struct emulated_value address_of(struct emulator *emulator, const cs_x86_op *at)
{
    struct emulated_value base = read_register(emulator, at->mem.base);
    struct emulated_value index = read_register(emulator, at->mem.index);

    return (struct emulated_value){base.bits + index.bits * at->mem.scale + at->mem.disp +
                                       (at->mem.segment == X86_REG_FS ? EMULATOR_THREAD : 0),
                                   base.is_known && index.is_known};
}

static struct emulated_value get(struct emulator *emulator, unsigned index)
{
    const cs_x86_op *at = operand(emulator, index);

    if (at->type == X86_OP_IMM)
        return emulator_known(at->imm);
    if (at->type == X86_OP_MEM)
        return emulator_read(emulator, address_of(emulator, at).bits, at->size);

    struct emulated_value value = read_register(emulator, at->reg);

    value.bits &= emulator_mask(at->size);
    return value;
}

static void note(struct emulator *emulator, enum emulator_action action, uint64_t place,
                 unsigned size, struct emulated_value value)
{
    emulator->step =
        (struct emulator_step){emulator->step.address, action, place, size, .value = value};
}

static void put(struct emulator *emulator, unsigned index, struct emulated_value value)
{
    const cs_x86_op *at = operand(emulator, index);

    value.bits &= emulator_mask(at->size);
    if (at->type == X86_OP_MEM) {
        note(emulator, EMULATOR_WRITE, address_of(emulator, at).bits, at->size, value);
        emulator_write(emulator, emulator->step.place, at->size, value);
    } else if (at->type == X86_OP_REG && x86_register_named(at->reg) != X86_NO_REGISTER) {
        struct emulated_value *reg = &emulator->path.registers[x86_register_named(at->reg)];

        /* Compilers do not use what is left above a byte, unless they have put it there. */
        if (at->size < 4 && reg->is_known)
            value.bits |= reg->bits & ~emulator_mask(at->size);
        *reg = is_high_byte(at->reg) ? emulator_unknown(emulator) : value;
    }
}

static void move_vector(struct emulator *emulator)
{
    const cs_x86_op *to = operand(emulator, 0), *from = operand(emulator, 1);
    struct emulated_value *source =
        from->type == X86_OP_REG ? vector_named(emulator, from->reg) : NULL;
    struct emulated_value *target = to->type == X86_OP_REG ? vector_named(emulator, to->reg) : NULL;

    for (uint64_t i = 0; i < MIN(to->size / X86_WORD, EMULATOR_VECTOR_WORDS); i++) {
        struct emulated_value word =
            source ? source[i]
            : from->type == X86_OP_MEM
                ? emulator_read(emulator, address_of(emulator, from).bits + i * X86_WORD, X86_WORD)
                : emulator_unknown(emulator);

        if (target)
            target[i] = word;
        else if (to->type == X86_OP_MEM)
            emulator_write(emulator, address_of(emulator, to).bits + i * X86_WORD, X86_WORD, word);
    }
}

static bool has_equal_operands(const struct emulator *emulator)
{
    unsigned count = operand_count(emulator);

    return count >= 2 && operand(emulator, count - 2)->type == X86_OP_REG &&
           operand(emulator, count - 1)->type == X86_OP_REG &&
           operand(emulator, count - 2)->reg == operand(emulator, count - 1)->reg;
}

/* Sets the flags. Shifts leave no carry, which compilers do not read after them. */
static struct emulated_value calculate(struct emulator *emulator, unsigned id,
                                       struct emulated_value left, struct emulated_value right,
                                       unsigned size)
{
    uint64_t mask = emulator_mask(size), sign = mask ^ mask >> 1;
    uint64_t a = left.bits & mask, b = right.bits & mask, result;
    struct emulator_flags flags = {.is_known = left.is_known && right.is_known};

    if (id == X86_INS_ADD) {
        result = (a + b) & mask;
        flags.carry = result < a;
        flags.overflow = ~(a ^ b) & (a ^ result) & sign;
    } else if (id == X86_INS_SUB || id == X86_INS_CMP) {
        result = (a - b) & mask;
        flags.carry = a < b;
        flags.overflow = (a ^ b) & (a ^ result) & sign;
    } else if (id == X86_INS_SHL || id == X86_INS_SHR) {
        result = (id == X86_INS_SHL ? a << b % 64 : a >> b % 64) & mask;
    } else {
        result = id == X86_INS_OR ? a | b : id == X86_INS_XOR ? a ^ b : a & b;
    }
    flags.zero = result == 0;
    flags.sign = result & sign;
    emulator->path.flags = flags;
    return (struct emulated_value){result, flags.is_known};
}

/* The low four bits of the opcode of a jcc, a setcc or a cmov. */
static struct emulated_value condition(const struct emulator_flags *flags, unsigned code)
{
    bool less = flags->sign != flags->overflow;
    const bool holds[] = {flags->overflow, flags->carry, flags->zero, flags->carry || flags->zero,
                          flags->sign,     false,        less,        less || flags->zero};
    const unsigned parity = 5;

    return (struct emulated_value){holds[code / 2 % 8] ^ code % 2,
                                   flags->is_known && code / 2 % 8 != parity};
}

/* A branch forks only once for each chain of calls: later paths to it rarely show anything new. */
static void branch(struct emulator *emulator, struct emulated_value is_taken)
{
    const uint64_t key[] = {emulator->path.ip, emulator->path.callers};
    size_t forks = intern_count(&emulator->forks);
    uint64_t target = get(emulator, 0).bits;

    if (is_taken.is_known || emulator->takes_one_path) {
        emulator->path.ip = is_taken.bits ? target : emulator->path.ip;
    } else if (forks < FORKS_MAX && intern_add(&emulator->forks, key, sizeof key) == forks) {
        struct emulator_path *other = vec_push(&emulator->waiting);

        *other = emulator->path;
        other->ip = target;
    } else {
        emulator_drop_path(emulator);
    }
}

static bool run_conditional(struct emulator *emulator)
{
    const uint8_t *opcode = emulator->decoded->detail.x86.opcode;
    bool is_short_jump = opcode[0] >> 4 == 0x7;
    unsigned family = is_short_jump ? 0x8 : opcode[0] == 0x0f ? opcode[1] >> 4 : 0;
    struct emulated_value holds = condition(&emulator->path.flags, opcode[!is_short_jump]);

    if (family == 0x8)
        branch(emulator, holds);
    else if (family == 0x9)
        put(emulator, 0, holds);
    else if (family == 0x4)
        put(emulator, 0,
            (struct emulated_value){get(emulator, holds.bits).bits,
                                    holds.is_known && get(emulator, holds.bits).is_known});
    return family == 0x8 || family == 0x9 || family == 0x4;
}

static void push(struct emulator *emulator, struct emulated_value value)
{
    emulator_write(emulator, emulator->path.registers[X86_SP].bits -= X86_WORD, X86_WORD, value);
}

static struct emulated_value pop(struct emulator *emulator)
{
    return emulator_read(emulator, (emulator->path.registers[X86_SP].bits += X86_WORD) - X86_WORD,
                         X86_WORD);
}

/* A callee that is given a place on the stack leaves its result there, and may well be memcpy. */
static void skip_callee(struct emulator *emulator)
{
    const struct emulated_value *registers = emulator->path.registers;
    uint64_t to = registers[X86_DI].bits, from = registers[X86_SI].bits;
    uint64_t size = registers[X86_DX].bits;
    bool copies = emulator_is_near(from, EMULATOR_STACK) && registers[X86_DX].is_known &&
                  size <= COPY_BYTES_MAX && size % X86_WORD == 0;

    for (uint64_t at = 0; emulator_is_near(to, EMULATOR_STACK) && at < (copies ? size : X86_WORD);
         at += X86_WORD)
        emulator_write(emulator, to + at, X86_WORD,
                       copies ? emulator_read(emulator, from + at, X86_WORD)
                              : emulator_unknown(emulator));
    emulator_forget_registers(emulator, X86_CALLEE_SAVED);
}

/* Does the loader's part of an access to a library's thread-local variable, if the call is that. */
static bool find_thread_local(struct emulator *emulator, uint64_t callee)
{
    struct emulated_value *registers = emulator->path.registers;
    bool is_descriptor = callee == TOKIO_TLS_DESCRIPTOR;
    uint64_t slot = registers[is_descriptor ? X86_AX : X86_DI].bits, words[2];

    if (!tokio_image_read(emulator->image, slot, words, sizeof words) ||
        words[0] != (is_descriptor ? TOKIO_TLS_DESCRIPTOR : TOKIO_TLS_MODULE_ID))
        return false;
    if (!is_descriptor)
        emulator_forget_registers(emulator, X86_CALLEE_SAVED);
    registers[X86_AX] = emulator_known(words[1] + (is_descriptor ? 0 : EMULATOR_THREAD));
    return true;
}

static void call(struct emulator *emulator)
{
    const struct emulated_value *registers = emulator->path.registers;
    uint64_t callee = get(emulator, 0).bits;

    if (!tokio_image_is_code(emulator->image, callee) && find_thread_local(emulator, callee))
        return;
    emulator->step = (struct emulator_step){
        emulator->step.address, EMULATOR_CALL, callee,
        .arguments = {registers[X86_DI], registers[X86_SI], registers[X86_DX]}};
    if (!emulator->follows_calls || !tokio_image_is_code(emulator->image, callee))
        return skip_callee(emulator);
    push(emulator, emulator_known(emulator->path.ip));
    emulator->path.callers += emulator->path.ip;
    emulator->path.ip = callee;
}

static void leave(struct emulator *emulator)
{
    emulator->path.ip = pop(emulator).bits;
    emulator->path.callers -= emulator->path.ip;
}

static void jump(struct emulator *emulator)
{
    emulator->path.ip = get(emulator, 0).bits;
    /* A tail call that leaves the executable. */
    if (!tokio_image_is_code(emulator->image, emulator->path.ip) &&
        operand(emulator, 0)->type != X86_OP_REG) {
        skip_callee(emulator);
        leave(emulator);
    }
}

static void swap(struct emulator *emulator)
{
    struct emulated_value first = get(emulator, 0), second = get(emulator, 1);
    unsigned memory = operand(emulator, 1)->type == X86_OP_MEM;

    put(emulator, memory, memory ? first : second);
    put(emulator, !memory, memory ? second : first);
    if (emulator->step.action == EMULATOR_WRITE)
        emulator->step.action = EMULATOR_SWAP;
}

/* There is no other thread, so it succeeds. */
static void compare_exchange(struct emulator *emulator)
{
    put(emulator, 0, get(emulator, 1));
    emulator->path.flags = (struct emulator_flags){.is_known = true, .zero = true};
    emulator->step.action = EMULATOR_COMPARE_EXCHANGE;
}

static void run_unfamiliar(struct emulator *emulator)
{
    const cs_x86_op *first = operand(emulator, 0);
    const uint16_t *written = emulator->decoded->written;

    for (uint64_t at = 0; operand_count(emulator) && first->type == X86_OP_MEM && at < first->size;
         at += X86_WORD)
        emulator_write(emulator, address_of(emulator, first).bits + at, MIN(first->size, X86_WORD),
                       emulator_unknown(emulator));
    for (unsigned i = 0; i < emulator->decoded->written_count; i++) {
        if (vector_named(emulator, written[i]))
            memset(vector_named(emulator, written[i]), 0, sizeof *emulator->path.vectors);
        else if (x86_register_named(written[i]) != X86_NO_REGISTER)
            emulator->path.registers[x86_register_named(written[i])] = emulator_unknown(emulator);
        else if (written[i] == X86_REG_EFLAGS)
            emulator->path.flags.is_known = false;
    }
}

static void run_arithmetic(struct emulator *emulator, unsigned id)
{
    struct emulated_value left = get(emulator, 0);
    struct emulated_value right =
        operand_count(emulator) > 1 ? get(emulator, 1) : emulator_known(1);
    struct emulator_flags flags = emulator->path.flags;

    if (id == X86_INS_XOR && has_equal_operands(emulator))
        left = right = emulator_known(0);
    if (id == X86_INS_ADC || id == X86_INS_SBB)
        right = (struct emulated_value){right.bits + flags.carry, right.is_known && flags.is_known};
    if (id == X86_INS_NOT)
        right = emulator_known(UINT64_MAX);
    if (id == X86_INS_NEG) {
        right = left;
        left = emulator_known(0);
    }

    bool adds = id == X86_INS_INC || id == X86_INS_ADC;
    bool subtracts = id == X86_INS_DEC || id == X86_INS_SBB || id == X86_INS_NEG;
    unsigned basic = adds ? X86_INS_ADD : subtracts ? X86_INS_SUB : id;
    struct emulated_value result = calculate(emulator, id == X86_INS_NOT ? X86_INS_XOR : basic,
                                             left, right, operand(emulator, 0)->size);

    if (id == X86_INS_NOT)
        emulator->path.flags = flags;
    if (id == X86_INS_CMP)
        note(emulator, EMULATOR_COMPARE, left.bits, 0, right);
    else if (id != X86_INS_TEST)
        put(emulator, 0, result);
}

static void clear_vector(struct emulator *emulator)
{
    struct emulated_value *vector = vector_named(emulator, operand(emulator, 0)->reg);

    for (unsigned i = 0; vector && i < EMULATOR_VECTOR_WORDS; i++)
        vector[i] = (struct emulated_value){0, has_equal_operands(emulator)};
}

static void run(struct emulator *emulator, unsigned id)
{
    struct emulated_value value;

    switch (id) {
    case X86_INS_NOP:
    case X86_INS_ENDBR64:
    case X86_INS_VZEROUPPER:
        return;
    case X86_INS_MOV:
    case X86_INS_MOVABS:
    case X86_INS_MOVZX:
        return put(emulator, 0, get(emulator, 1));
    case X86_INS_MOVSX:
    case X86_INS_MOVSXD:
        value = get(emulator, 1);
        value.bits = extended(value.bits, operand(emulator, 1)->size);
        return put(emulator, 0, value);
    case X86_INS_LEA:
        value = address_of(emulator, operand(emulator, 1));
        note(emulator, EMULATOR_TAKE_ADDRESS, value.bits, 0, value);
        return put(emulator, 0, value);
    case X86_INS_MOVUPS:
    case X86_INS_MOVAPS:
    case X86_INS_MOVDQU:
    case X86_INS_MOVDQA:
    case X86_INS_VMOVUPS:
    case X86_INS_VMOVAPS:
    case X86_INS_VMOVDQU:
    case X86_INS_VMOVDQA:
        return move_vector(emulator);
    case X86_INS_XORPS:
    case X86_INS_PXOR:
    case X86_INS_VXORPS:
    case X86_INS_VPXOR:
        return clear_vector(emulator);
    case X86_INS_ADD:
    case X86_INS_ADC:
    case X86_INS_INC:
    case X86_INS_SUB:
    case X86_INS_SBB:
    case X86_INS_DEC:
    case X86_INS_NEG:
    case X86_INS_CMP:
    case X86_INS_AND:
    case X86_INS_TEST:
    case X86_INS_OR:
    case X86_INS_XOR:
    case X86_INS_NOT:
    case X86_INS_SHL:
    case X86_INS_SHR:
        return run_arithmetic(emulator, id);
    case X86_INS_XCHG:
        return swap(emulator);
    case X86_INS_CMPXCHG:
        return compare_exchange(emulator);
    case X86_INS_PUSH:
        return push(emulator, get(emulator, 0));
    case X86_INS_POP:
        return put(emulator, 0, pop(emulator));
    case X86_INS_CALL:
        return call(emulator);
    case X86_INS_JMP:
        return jump(emulator);
    case X86_INS_RET:
        return leave(emulator);
    case X86_INS_UD2:
    case X86_INS_INT3:
        return emulator_drop_path(emulator);
    default:
        if (!run_conditional(emulator))
            run_unfamiliar(emulator);
    }
}

bool emulator_step(struct emulator *emulator, size_t steps_max)
{
    while (emulator->steps++ < steps_max) {
        bool has_waiting =
            !emulator->takes_one_path && emulator->next_waiting < emulator->waiting.count;

        if (emulator->has_path && has_waiting && emulator->steps % TURN_STEPS == 0) {
            *vec_push(&emulator->waiting) = emulator->path;
            emulator->has_path = false;
        }
        if (!emulator->has_path && !has_waiting)
            return false;
        if (!emulator->has_path)
            emulator->path = emulator->waiting.items[emulator->next_waiting++];
        emulator->step = (struct emulator_step){.address = emulator->path.ip};
        emulator->decoded = tokio_image_instruction(emulator->image, emulator->path.ip);
        emulator->has_path = emulator->decoded;
        if (emulator->decoded) {
            emulator->path.ip += emulator->decoded->instruction.size;
            run(emulator, emulator->decoded->instruction.id);
            return true;
        }
    }
    return false;
}
