/* Capstone, for those who need more of an instruction than arch/x86/code.h tells. */
#pragma once

#include <capstone.h>

#include "arch/x86/code.h"

/* For one thread at a time. */
struct x86_decoder {
    csh handle;
    cs_insn *instruction; /* the last that was decoded, with its details */
};

/* The only way to open Capstone. NULL if that fails. */
struct x86_decoder *x86_decoder_open(void);
void x86_decoder_close(struct x86_decoder *decoder);

/* Decodes one instruction, and moves all three past it. False if there is none. */
static inline bool x86_decoder_next(struct x86_decoder *decoder, const uint8_t **bytes,
                                    size_t *size, uint64_t *address)
{
    return cs_disasm_iter(decoder->handle, bytes, size, address, decoder->instruction);
}

/* By Capstone's number for it. X86_NO_REGISTER if it is not one of the sixteen. */
enum x86_register x86_register_named(unsigned name);
