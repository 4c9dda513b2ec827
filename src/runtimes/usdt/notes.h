/* The USDT notes of an ELF file (SystemTap's format, version 3). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "target/elf/elf_file.h"

struct usdt_note {
    const char *provider, *name, *operands;
    uint64_t address;
    uint64_t semaphore; /* an address; 0 if there is none */
};

struct usdt_notes {
    VEC(struct usdt_note) list;
    char *bytes; /* what the strings point into */
};

/* Reads every note, of any provider, up to the first damaged one. False if there was such a one. */
bool usdt_notes_read(const struct elf_file *file, struct usdt_notes *notes);

/* The same for a section's bytes, which it takes over. `base` is where .stapsdt.base is, or 0. */
bool usdt_notes_parse(char *bytes, size_t size, uint64_t base, struct usdt_notes *notes);

void usdt_notes_free(struct usdt_notes *notes);
