/* Capstone, for callers that need more of an instruction than arch/x86/code.h tells. */
#pragma once

#include <capstone.h>

#include "arch/x86/code.h"

/* Not to be copied: `instruction` points to `detail`. */
struct x86_disassembly {
    cs_insn instruction;
    cs_detail detail;
    cs_regs written; /* Capstone's numbers of the registers, implicit ones included */
    uint8_t written_count;
};

/* Decodes the instruction at the start of `bytes`. False if there is none. Safe in any thread. */
bool x86_disassemble(const uint8_t *bytes, size_t size, uint64_t address,
                     struct x86_disassembly *out);

/* By Capstone's number for it. X86_NO_REGISTER if it is not one of the sixteen. */
enum x86_register x86_register_named(unsigned name);
