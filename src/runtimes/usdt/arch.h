/* What USDT probes look like on this architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "target/elf/elf_file.h"

struct usdt_register {
    uint8_t word; /* its number in the kernel's struct pt_regs */
    uint8_t size;
    uint8_t shift;
    bool is_program_counter;
};

/* Takes the name without its "%". */
bool usdt_register_named(const char *name, struct usdt_register *out);

/* Whether the instruction at `address` is the nop that a probe site must be. */
bool usdt_is_nop(const struct elf_file *file, uint64_t address);
