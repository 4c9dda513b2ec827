#include "arch/x86/decoder.h"

#include <pthread.h>

/* A handle is for one thread at a time, and opening one costs as much as a hundred instructions. */
static pthread_key_t thread_handle;

static void close_handle(void *kept)
{
    cs_close(&(csh){(csh)kept});
}

static bool disassemble(const uint8_t *bytes, size_t size, uint64_t address,
                        struct x86_disassembly *out)
{
    csh handle = (csh)pthread_getspecific(thread_handle);
    cs_regs read;
    uint8_t read_count;

    if (!handle) {
        if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle) != CS_ERR_OK)
            return false;
        cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
        pthread_setspecific(thread_handle, (void *)handle);
    }
    out->instruction.detail = &out->detail;
    return cs_disasm_iter(handle, &bytes, &size, &address, &out->instruction) &&
           cs_regs_access(handle, &out->instruction, read, &read_count, out->written,
                          &out->written_count) == CS_ERR_OK;
}

/* Capstone 4 sorts a table at its first use, with no lock. Two threads at once would corrupt it. */
static void initialise(void)
{
    static const uint8_t add[] = {0x83, 0xc0, 0x01};

    pthread_key_create(&thread_handle, close_handle);
    disassemble(add, sizeof add, 0, &(struct x86_disassembly){0});
}

bool x86_disassemble(const uint8_t *bytes, size_t size, uint64_t address,
                     struct x86_disassembly *out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, initialise);
    return disassemble(bytes, size, address, out);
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
