/*
 * An ELF file that the target controls, so every offset and length in it is checked.
 * Addresses here are the file's own; add a module's bias for the address in the process.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/abi/arch.h"

#define BUILD_ID_BYTES_MAX 64

struct elf_file {
    int fd;
    Elf *libelf;
    Elf_Scn *dynamic_symbols;
    uint64_t entry;
    uint64_t table_bytes;  /* the memory that libelf holds once all symbols have been read */
    VEC(Elf64_Phdr) loads; /* the PT_LOAD headers */
    char build_id[BUILD_ID_BYTES_MAX * 2 + 1]; /* in hex, or "" */
};

struct elf_section {
    uint64_t address;
    uint64_t size;
};

/* Takes over `fd`, which may be -1. NULL, with `fd` closed, unless it is ELF for our machine. */
struct elf_file *elf_file_open(int fd);

/* A private copy of a second ELF file that was appended to this one, at `*offset`; or NULL. */
struct elf_file *elf_file_open_appended(const struct elf_file *outer, uint64_t *offset);
void elf_file_close(struct elf_file *file);

bool elf_file_section(const struct elf_file *file, const char *name, struct elf_section *section);

/* A section's bytes, loaded or not, for the caller to free. NULL if missing, too big or cut off. */
void *elf_file_copy_section(const struct elf_file *file, const char *name, size_t size_max,
                            size_t *size);

/* Looks in the full and the dynamic symbol table for a defined symbol. */
bool elf_file_symbol(const struct elf_file *file, const char *name, uint64_t *address);

/* The value of the dynamic symbol with that index, as in a relocation. False if it is undefined. */
bool elf_file_dynamic_symbol(const struct elf_file *file, uint64_t index, uint64_t *value);

/* Whether the name has several addresses, as static variables of different sources can. */
bool elf_file_symbol_is_ambiguous(const struct elf_file *file, const char *name);

/* The load segment in whose file-backed part `address` lies, or NULL. */
const Elf64_Phdr *elf_file_load_at(const struct elf_file *file, uint64_t address);

/* The offset in the file. False if elf_file_load_at() finds no segment. */
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);

/* Copies loaded bytes. False unless the file holds all of them. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *out, size_t size);
