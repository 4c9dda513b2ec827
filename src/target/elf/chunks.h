/* Reading a large part of an ELF file in pieces, to search it. */
#pragma once

#include "base/memory.h"
#include "target/elf/elf_file.h"

/* A multiple of the size of a relocation. */
#define ELF_CHUNK_BYTES (3 << 16)
/* A match may run on into the next chunk, so this much more can be read after `size` bytes. */
#define ELF_CHUNK_OVERLAP 96

struct elf_chunk {
    uint8_t *bytes; /* first, for AUTO_FREE */
    const struct elf_file *file;
    struct elf_section range;
    uint64_t address;
    size_t size;
};

/* A loop over the chunks of the first gigabyte of `range`, as far as they can be read. */
#define elf_each_chunk(chunk, file, range) \
    for (AUTO_FREE struct elf_chunk chunk = {NULL, file, range, 0, 0}; elf_chunk_next(&chunk);)

bool elf_chunk_next(struct elf_chunk *chunk);

/* The address of the first `text` in `range`, or 0. Its length is at most ELF_CHUNK_OVERLAP. */
uint64_t elf_find_in(const struct elf_file *file, struct elf_section range, const char *text);

/* Likewise in the file's constants, .rodata. */
uint64_t elf_find_text(const struct elf_file *file, const char *text);
