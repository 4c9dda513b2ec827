#include "arch/x86/decoder.h"

#include <pthread.h>
#include <stdlib.h>

static struct x86_decoder *open_capstone(void)
{
    struct x86_decoder *decoder = xcalloc(1, sizeof *decoder);

    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) == CS_ERR_OK) {
        cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
        decoder->instruction = cs_malloc(decoder->handle);
    }
    if (decoder->instruction)
        return decoder;
    x86_decoder_close(decoder);
    return NULL;
}

/* Capstone sorts a table at its first use, with no lock. Two threads at once spoil it for good. */
static void make_first_use(void)
{
    static const uint8_t add[] = {0x83, 0xc0, 0x01};
    struct x86_decoder *decoder = open_capstone();
    const uint8_t *bytes = add;
    size_t size = sizeof add;
    uint64_t address = 0;

    if (decoder)
        x86_decoder_next(decoder, &bytes, &size, &address);
    x86_decoder_close(decoder);
}

struct x86_decoder *x86_decoder_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_first_use);
    return open_capstone();
}

void x86_decoder_close(struct x86_decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->instruction)
        cs_free(decoder->instruction, 1);
    cs_close(&decoder->handle);
    free(decoder);
}

#define WIDE(reg, name) \
    [X86_REG_R##name] = (reg) + 1, [X86_REG_E##name] = (reg) + 1, [X86_REG_##name] = (reg) + 1
#define BYTES(reg, letter) [X86_REG_##letter##L] = (reg) + 1, [X86_REG_##letter##H] = (reg) + 1
#define NUMBERED(n)                                                                     \
    [X86_REG_R##n] = (n) + 1, [X86_REG_R##n##D] = (n) + 1, [X86_REG_R##n##W] = (n) + 1, \
    [X86_REG_R##n##B] = (n) + 1

enum x86_register x86_register_named(unsigned name)
{
    /* Each plus 1. */
    static const uint8_t registers[X86_REG_ENDING] = {
        WIDE(X86_AX, AX),
        WIDE(X86_CX, CX),
        WIDE(X86_DX, DX),
        WIDE(X86_BX, BX),
        WIDE(X86_SP, SP),
        WIDE(X86_BP, BP),
        WIDE(X86_SI, SI),
        WIDE(X86_DI, DI),
        BYTES(X86_AX, A),
        BYTES(X86_CX, C),
        BYTES(X86_DX, D),
        BYTES(X86_BX, B),
        [X86_REG_SPL] = X86_SP + 1,
        [X86_REG_BPL] = X86_BP + 1,
        [X86_REG_SIL] = X86_SI + 1,
        [X86_REG_DIL] = X86_DI + 1,
        NUMBERED(8),
        NUMBERED(9),
        NUMBERED(10),
        NUMBERED(11),
        NUMBERED(12),
        NUMBERED(13),
        NUMBERED(14),
        NUMBERED(15),
    };

    return name < ARRAY_SIZE(registers) && registers[name] ? registers[name] - 1 : X86_NO_REGISTER;
}
