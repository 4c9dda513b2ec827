/* What a USDT probe looks like in machine code. An operand is a size, "@", and assembler text. */
#pragma once

#include "bpf/abi/runtimes/usdt.h"
#include "target/proc/process.h"

/* Symbols are those of `module`. Returns NULL, or why the operand cannot be read. */
const char *usdt_operand_parse(const char *text, const struct module *module,
                               struct usdt_operand *operand);

/* Whether the instruction at `address` is the nop that a probe site must be. */
bool usdt_is_nop(const struct elf_file *file, uint64_t address);
