/* The emulator's memory and registers. x86_run.c has what each instruction does to them. */
#include "runtimes/tokio/x86_emulator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define UNKNOWN_BASE (16ULL << 40)
/* Up to here, an address that is not a constant of the executable is one of its variables. */
#define IMAGE_END (1ULL << 32)

static struct emulated_value unknown_from(struct emulator *emulator, uint64_t origin)
{
    uint64_t number = intern_add(&emulator->origins, &origin, sizeof origin);

    return (struct emulated_value){UNKNOWN_BASE + number * EMULATOR_NEAR, false};
}

struct emulated_value emulator_unknown(struct emulator *emulator)
{
    return unknown_from(emulator, ~(uint64_t)intern_count(&emulator->origins));
}

bool emulator_origin(const struct emulator *emulator, uint64_t bits, uint64_t *address,
                     uint64_t *offset)
{
    uint64_t number = (bits - UNKNOWN_BASE) / EMULATOR_NEAR;

    if (number >= intern_count(&emulator->origins))
        return false;
    memcpy(address, intern_bytes(&emulator->origins, number), sizeof *address);
    *offset = bits % EMULATOR_NEAR;
    return *address != ~number;
}

static struct emulated_value read_untouched(struct emulator *emulator, uint64_t address,
                                            unsigned size)
{
    uint64_t bits = 0;

    if (address == EMULATOR_THREAD)
        return emulator_known(EMULATOR_THREAD);
    if (address < IMAGE_END && tokio_image_read(emulator->image, address, &bits, size))
        return emulator_known(bits);

    struct emulated_value word = address >= EMULATOR_OBJECT ? emulator->heap_word
                                 : emulator_is_near(address, EMULATOR_THREAD)
                                     ? emulator->thread_word
                                     : (struct emulated_value){0};

    if (!word.is_known && !word.bits)
        return unknown_from(emulator, address);
    word.bits >>= 8 * (address % X86_WORD);
    return word;
}

struct emulated_value emulator_read(struct emulator *emulator, uint64_t address, unsigned size)
{
    struct emulated_value result = {.is_known = true};
    uint64_t missing = emulator_mask(size);

    for (size_t i = emulator->path.last_write; i && missing;
         i = emulator->writes.items[i - 1].previous) {
        const struct emulator_write *write = &emulator->writes.items[i - 1];
        uint64_t bits = write->value.bits, covered = emulator_mask(write->size);

        if (address - write->address < X86_WORD) {
            bits >>= 8 * (address - write->address);
            covered >>= 8 * (address - write->address);
        } else if (write->address - address < X86_WORD) {
            bits <<= 8 * (write->address - address);
            covered <<= 8 * (write->address - address);
        } else {
            continue;
        }
        result.is_known &= write->value.is_known || !(covered & missing);
        result.bits |= bits & covered & missing;
        missing &= ~covered;
    }
    if (missing) {
        struct emulated_value rest = read_untouched(emulator, address, MIN(size, X86_WORD));

        result.bits |= rest.bits & missing;
        result.is_known &= rest.is_known;
    }
    return result;
}

void emulator_write(struct emulator *emulator, uint64_t address, unsigned size,
                    struct emulated_value value)
{
    *vec_push(&emulator->writes) =
        (struct emulator_write){address, size, value, emulator->path.last_write};
    emulator->path.last_write = emulator->writes.count;
}

void emulator_forget_registers(struct emulator *emulator, unsigned kept)
{
    for (unsigned reg = 0; reg < X86_NO_REGISTER; reg++) {
        if (!(kept >> reg & 1))
            emulator->path.registers[reg] = emulator_unknown(emulator);
    }
    memset(emulator->path.vectors, 0, sizeof emulator->path.vectors);
    emulator->path.flags.is_known = false;
}

void emulator_begin(struct emulator *emulator, const struct tokio_image *image, uint64_t ip)
{
    *emulator = (struct emulator){.image = image, .path.ip = ip, .has_path = true};
    emulator_forget_registers(emulator, 0);
    emulator->path.registers[X86_SP] = emulator_known(EMULATOR_STACK - X86_WORD);
}

void emulator_presume(struct emulator *emulator, const x86_code *code,
                      const struct x86_instruction *at)
{
    struct emulated_value *registers = emulator->path.registers;
    unsigned open = UINT16_MAX & ~(1U << X86_SP);

    if (code->count > 1 && code->items[1].first.reg == X86_BP &&
        code->items[1].second.reg == X86_SP && code->items[1].operation == X86_MOVE) {
        registers[X86_BP] = emulator_known(EMULATOR_STACK + EMULATOR_NEAR / 2);
        open &= ~(1U << X86_BP);
    }
    while (open && at-- > code->items) {
        const struct x86_operand *from = &at->second;
        bool is_last =
            at->first.kind == X86_OPERAND_REGISTER && (open & at->written) >> at->first.reg & 1;

        if (is_last && at->operation == X86_MOVE && from->kind == X86_OPERAND_CONSTANT)
            registers[at->first.reg] = emulator_known(from->value & emulator_mask(at->first.size));
        if (is_last && at->operation == X86_LOAD_ADDRESS && from->kind == X86_OPERAND_FIELD &&
            (from->reg == X86_SP || from->reg == X86_BP) && registers[from->reg].is_known)
            registers[at->first.reg] = emulator_known(registers[from->reg].bits + from->value);
        open &= ~at->written;
    }
}

void emulator_end(struct emulator *emulator)
{
    free(emulator->writes.items);
    free(emulator->waiting.items);
    intern_clear(&emulator->origins);
    intern_clear(&emulator->forks);
}
