#include "runtimes/tokio/x86_run.h"

#include <string.h>
#include <sys/param.h>

#include "arch/x86/decoder.h"

#define WORD 8
#define FORKS_MAX 512
#define COPY_BYTES_MAX 128

static int64_t extended(uint64_t bits, unsigned size)
{
    unsigned shift = size && size < WORD ? 64 - 8 * size : 0;

    return (int64_t)(bits << shift) >> shift;
}

static const cs_x86_op *operand(const struct trial *trial, unsigned index)
{
    return &trial->instruction->detail->x86.operands[index];
}

static unsigned operand_count(const struct trial *trial)
{
    return trial->instruction->detail->x86.op_count;
}

static struct trial_value *vector_named(struct trial *trial, unsigned name)
{
    if (name - X86_REG_XMM0 < TRIAL_VECTORS)
        return trial->path.vectors[name - X86_REG_XMM0];
    return name - X86_REG_YMM0 < TRIAL_VECTORS ? trial->path.vectors[name - X86_REG_YMM0] : NULL;
}

static bool is_high_byte(unsigned name)
{
    return name == X86_REG_AH || name == X86_REG_BH || name == X86_REG_CH || name == X86_REG_DH;
}

static struct trial_value read_register(struct trial *trial, unsigned name)
{
    enum x86_register reg = x86_register_named(name);

    if (name == X86_REG_INVALID || name == X86_REG_RIP)
        return trial_known(name == X86_REG_RIP ? trial->path.ip : 0);
    if (vector_named(trial, name))
        return vector_named(trial, name)[0];
    return reg == X86_NO_REGISTER || is_high_byte(name) ? trial_unknown(trial)
                                                        : trial->path.registers[reg];
}

static struct trial_value address_of(struct trial *trial, const cs_x86_op *at)
{
    struct trial_value base = read_register(trial, at->mem.base);
    struct trial_value index = read_register(trial, at->mem.index);

    return (struct trial_value){base.bits + index.bits * at->mem.scale + at->mem.disp +
                                    (at->mem.segment == X86_REG_FS ? TRIAL_THREAD : 0),
                                base.is_known && index.is_known};
}

static struct trial_value get(struct trial *trial, unsigned index)
{
    const cs_x86_op *at = operand(trial, index);

    if (at->type == X86_OP_IMM)
        return trial_known(at->imm);
    if (at->type == X86_OP_MEM)
        return trial_read(trial, address_of(trial, at).bits, at->size);

    struct trial_value value = read_register(trial, at->reg);

    value.bits &= trial_mask(at->size);
    return value;
}

static void note(struct trial *trial, enum trial_action action, uint64_t place, unsigned size,
                 struct trial_value value)
{
    trial->step = (struct trial_step){trial->step.address, action, place, size, .value = value};
}

static void put(struct trial *trial, unsigned index, struct trial_value value)
{
    const cs_x86_op *at = operand(trial, index);

    value.bits &= trial_mask(at->size);
    if (at->type == X86_OP_MEM) {
        note(trial, TRIAL_WRITE, address_of(trial, at).bits, at->size, value);
        trial_write(trial, trial->step.place, at->size, value);
    } else if (at->type == X86_OP_REG && x86_register_named(at->reg) != X86_NO_REGISTER) {
        struct trial_value *reg = &trial->path.registers[x86_register_named(at->reg)];

        /* Compilers do not use what is left above a byte, unless they have put it there. */
        if (at->size < 4 && reg->is_known)
            value.bits |= reg->bits & ~trial_mask(at->size);
        *reg = is_high_byte(at->reg) ? trial_unknown(trial) : value;
    }
}

static void move_vector(struct trial *trial)
{
    const cs_x86_op *to = operand(trial, 0), *from = operand(trial, 1);
    struct trial_value *source = from->type == X86_OP_REG ? vector_named(trial, from->reg) : NULL;
    struct trial_value *target = to->type == X86_OP_REG ? vector_named(trial, to->reg) : NULL;

    for (uint64_t i = 0; i < MIN(to->size / WORD, TRIAL_VECTOR_WORDS); i++) {
        struct trial_value word =
            source ? source[i]
            : from->type == X86_OP_MEM
                ? trial_read(trial, address_of(trial, from).bits + i * WORD, WORD)
                : trial_unknown(trial);

        if (target)
            target[i] = word;
        else if (to->type == X86_OP_MEM)
            trial_write(trial, address_of(trial, to).bits + i * WORD, WORD, word);
    }
}

static bool has_equal_operands(const struct trial *trial)
{
    unsigned count = operand_count(trial);

    return count >= 2 && operand(trial, count - 2)->type == X86_OP_REG &&
           operand(trial, count - 1)->type == X86_OP_REG &&
           operand(trial, count - 2)->reg == operand(trial, count - 1)->reg;
}

/* Sets the flags. Shifts leave no carry, which compilers do not read after them. */
static struct trial_value calculate(struct trial *trial, unsigned id, struct trial_value left,
                                    struct trial_value right, unsigned size)
{
    uint64_t mask = trial_mask(size), sign = mask ^ mask >> 1;
    uint64_t a = left.bits & mask, b = right.bits & mask, result;
    struct trial_flags flags = {.is_known = left.is_known && right.is_known};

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
    trial->path.flags = flags;
    return (struct trial_value){result, flags.is_known};
}

/* The low four bits of the opcode of a jcc, a setcc or a cmov. */
static struct trial_value condition(const struct trial_flags *flags, unsigned code)
{
    bool less = flags->sign != flags->overflow;
    const bool holds[] = {flags->overflow, flags->carry, flags->zero, flags->carry || flags->zero,
                          flags->sign,     false,        less,        less || flags->zero};
    const unsigned parity = 5;

    return (struct trial_value){holds[code / 2 % 8] ^ code % 2,
                                flags->is_known && code / 2 % 8 != parity};
}

/* A place is forked once for each chain of calls: the paths that come to it later bring little
 * news. */
static void branch(struct trial *trial, struct trial_value is_taken)
{
    const uint64_t key[] = {trial->path.ip, trial->path.callers};
    size_t forks = intern_count(&trial->forks);
    uint64_t target = get(trial, 0).bits;

    if (is_taken.is_known || trial->takes_one_path) {
        trial->path.ip = is_taken.bits ? target : trial->path.ip;
    } else if (forks < FORKS_MAX && intern_add(&trial->forks, key, sizeof key) == forks) {
        struct trial_path *other = vec_push(&trial->waiting);

        *other = trial->path;
        other->ip = target;
    } else {
        trial_drop_path(trial);
    }
}

static bool run_conditional(struct trial *trial)
{
    const uint8_t *opcode = trial->instruction->detail->x86.opcode;
    bool is_short_jump = opcode[0] >> 4 == 0x7;
    unsigned family = is_short_jump ? 0x8 : opcode[0] == 0x0f ? opcode[1] >> 4 : 0;
    struct trial_value holds = condition(&trial->path.flags, opcode[!is_short_jump]);

    if (family == 0x8)
        branch(trial, holds);
    else if (family == 0x9)
        put(trial, 0, holds);
    else if (family == 0x4)
        put(trial, 0,
            (struct trial_value){get(trial, holds.bits).bits,
                                 holds.is_known && get(trial, holds.bits).is_known});
    return family == 0x8 || family == 0x9 || family == 0x4;
}

static void push(struct trial *trial, struct trial_value value)
{
    trial_write(trial, trial->path.registers[X86_SP].bits -= WORD, WORD, value);
}

static struct trial_value pop(struct trial *trial)
{
    return trial_read(trial, (trial->path.registers[X86_SP].bits += WORD) - WORD, WORD);
}

/* A callee that is given a place on the stack leaves its result there, and may well be memcpy. */
static void skip_callee(struct trial *trial)
{
    const struct trial_value *registers = trial->path.registers;
    uint64_t to = registers[X86_DI].bits, from = registers[X86_SI].bits;
    uint64_t size = registers[X86_DX].bits;
    bool copies = trial_is_near(from, TRIAL_STACK) && registers[X86_DX].is_known &&
                  size <= COPY_BYTES_MAX && size % WORD == 0;

    for (uint64_t at = 0; trial_is_near(to, TRIAL_STACK) && at < (copies ? size : WORD); at += WORD)
        trial_write(trial, to + at, WORD,
                    copies ? trial_read(trial, from + at, WORD) : trial_unknown(trial));
    trial_forget_registers(trial, X86_CALLEE_SAVED);
}

/* Does the loader's part of an access to a library's thread-local variable, if the call is that. */
static bool find_thread_local(struct trial *trial, uint64_t callee)
{
    struct trial_value *registers = trial->path.registers;
    bool is_descriptor = callee == TOKIO_TLS_DESCRIPTOR;
    uint64_t slot = registers[is_descriptor ? X86_AX : X86_DI].bits, words[2];

    if (!tokio_image_read(trial->image, slot, words, sizeof words) ||
        words[0] != (is_descriptor ? TOKIO_TLS_DESCRIPTOR : TOKIO_TLS_MODULE_ID))
        return false;
    if (!is_descriptor)
        trial_forget_registers(trial, X86_CALLEE_SAVED);
    registers[X86_AX] = trial_known(words[1] + (is_descriptor ? 0 : TRIAL_THREAD));
    return true;
}

static void call(struct trial *trial)
{
    const struct trial_value *registers = trial->path.registers;
    uint64_t callee = get(trial, 0).bits;

    if (!tokio_image_is_code(trial->image, callee) && find_thread_local(trial, callee))
        return;
    trial->step =
        (struct trial_step){trial->step.address, TRIAL_CALL, callee,
                            .arguments = {registers[X86_DI], registers[X86_SI], registers[X86_DX]}};
    if (!trial->follows_calls || !tokio_image_is_code(trial->image, callee))
        return skip_callee(trial);
    push(trial, trial_known(trial->path.ip));
    trial->path.callers += trial->path.ip;
    trial->path.ip = callee;
}

static void leave(struct trial *trial)
{
    trial->path.ip = pop(trial).bits;
    trial->path.callers -= trial->path.ip;
}

static void jump(struct trial *trial)
{
    trial->path.ip = get(trial, 0).bits;
    /* A tail call that leaves the executable. */
    if (!tokio_image_is_code(trial->image, trial->path.ip) &&
        operand(trial, 0)->type != X86_OP_REG) {
        skip_callee(trial);
        leave(trial);
    }
}

static void swap(struct trial *trial)
{
    struct trial_value first = get(trial, 0), second = get(trial, 1);
    unsigned memory = operand(trial, 1)->type == X86_OP_MEM;

    put(trial, memory, memory ? first : second);
    put(trial, !memory, memory ? second : first);
    if (trial->step.action == TRIAL_WRITE)
        trial->step.action = TRIAL_SWAP;
}

/* There is no other thread, so it succeeds. */
static void compare_exchange(struct trial *trial)
{
    put(trial, 0, get(trial, 1));
    trial->path.flags = (struct trial_flags){.is_known = true, .zero = true};
    trial->step.action = TRIAL_COMPARE_EXCHANGE;
}

static void run_unfamiliar(struct trial *trial)
{
    const cs_x86_op *first = operand(trial, 0);
    cs_regs read, written;
    uint8_t read_count, written_count;

    if (cs_regs_access(trial->image->decoder->handle, trial->instruction, read, &read_count,
                       written, &written_count) != CS_ERR_OK)
        return trial_drop_path(trial);
    for (uint64_t at = 0; operand_count(trial) && first->type == X86_OP_MEM && at < first->size;
         at += WORD)
        trial_write(trial, address_of(trial, first).bits + at, MIN(first->size, WORD),
                    trial_unknown(trial));
    for (unsigned i = 0; i < written_count; i++) {
        if (vector_named(trial, written[i]))
            memset(vector_named(trial, written[i]), 0, sizeof *trial->path.vectors);
        else if (x86_register_named(written[i]) != X86_NO_REGISTER)
            trial->path.registers[x86_register_named(written[i])] = trial_unknown(trial);
        else if (written[i] == X86_REG_EFLAGS)
            trial->path.flags.is_known = false;
    }
}

static void run_arithmetic(struct trial *trial, unsigned id)
{
    struct trial_value left = get(trial, 0);
    struct trial_value right = operand_count(trial) > 1 ? get(trial, 1) : trial_known(1);
    struct trial_flags flags = trial->path.flags;

    if (id == X86_INS_XOR && has_equal_operands(trial))
        left = right = trial_known(0);
    if (id == X86_INS_ADC || id == X86_INS_SBB)
        right = (struct trial_value){right.bits + flags.carry, right.is_known && flags.is_known};
    if (id == X86_INS_NOT)
        right = trial_known(UINT64_MAX);
    if (id == X86_INS_NEG) {
        right = left;
        left = trial_known(0);
    }

    bool adds = id == X86_INS_INC || id == X86_INS_ADC;
    bool subtracts = id == X86_INS_DEC || id == X86_INS_SBB || id == X86_INS_NEG;
    unsigned basic = adds ? X86_INS_ADD : subtracts ? X86_INS_SUB : id;
    struct trial_value result = calculate(trial, id == X86_INS_NOT ? X86_INS_XOR : basic, left,
                                          right, operand(trial, 0)->size);

    if (id == X86_INS_NOT)
        trial->path.flags = flags;
    if (id != X86_INS_CMP && id != X86_INS_TEST)
        put(trial, 0, result);
}

static void clear_vector(struct trial *trial)
{
    struct trial_value *vector = vector_named(trial, operand(trial, 0)->reg);

    for (unsigned i = 0; vector && i < TRIAL_VECTOR_WORDS; i++)
        vector[i] = (struct trial_value){0, has_equal_operands(trial)};
}

static void run(struct trial *trial, unsigned id)
{
    struct trial_value value;

    switch (id) {
    case X86_INS_NOP:
    case X86_INS_ENDBR64:
    case X86_INS_VZEROUPPER:
        return;
    case X86_INS_MOV:
    case X86_INS_MOVABS:
    case X86_INS_MOVZX:
        return put(trial, 0, get(trial, 1));
    case X86_INS_MOVSX:
    case X86_INS_MOVSXD:
        value = get(trial, 1);
        value.bits = extended(value.bits, operand(trial, 1)->size);
        return put(trial, 0, value);
    case X86_INS_LEA:
        value = address_of(trial, operand(trial, 1));
        note(trial, TRIAL_TAKE_ADDRESS, value.bits, 0, value);
        return put(trial, 0, value);
    case X86_INS_MOVUPS:
    case X86_INS_MOVAPS:
    case X86_INS_MOVDQU:
    case X86_INS_MOVDQA:
    case X86_INS_VMOVUPS:
    case X86_INS_VMOVAPS:
    case X86_INS_VMOVDQU:
    case X86_INS_VMOVDQA:
        return move_vector(trial);
    case X86_INS_XORPS:
    case X86_INS_PXOR:
    case X86_INS_VXORPS:
    case X86_INS_VPXOR:
        return clear_vector(trial);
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
        return run_arithmetic(trial, id);
    case X86_INS_XCHG:
        return swap(trial);
    case X86_INS_CMPXCHG:
        return compare_exchange(trial);
    case X86_INS_PUSH:
        return push(trial, get(trial, 0));
    case X86_INS_POP:
        return put(trial, 0, pop(trial));
    case X86_INS_CALL:
        return call(trial);
    case X86_INS_JMP:
        return jump(trial);
    case X86_INS_RET:
        return leave(trial);
    case X86_INS_UD2:
    case X86_INS_INT3:
        return trial_drop_path(trial);
    default:
        if (!run_conditional(trial))
            run_unfamiliar(trial);
    }
}

bool trial_run_instruction(struct trial *trial)
{
    trial->instruction = tokio_image_instruction(trial->image, trial->path.ip);
    if (!trial->instruction)
        return false;
    trial->path.ip += trial->instruction->size;
    run(trial, trial->instruction->id);
    return true;
}
