/* For many small reads of an ELF file, each of which would otherwise be a system call. */
#pragma once

#include "target/elf/elf_file.h"

#define ELF_CACHE_BLOCK_BYTES 4096
#define ELF_CACHE_BLOCKS 127

/* Zeroed, it is empty. It is for one file, and one thread at a time. */
struct elf_cache {
    struct elf_block {
        uint64_t end; /* the address after its bytes; 0 if it has none */
        uint8_t bytes[ELF_CACHE_BLOCK_BYTES];
    } blocks[ELF_CACHE_BLOCKS];
};

/* As elf_file_read(). */
bool elf_cache_read(struct elf_cache *cache, const struct elf_file *file, uint64_t address,
                    void *out, size_t size);
