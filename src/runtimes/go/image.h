/* A Go file's bytes as the loader would lay them out, read through a small cache. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "target/elf/cache.h"
#include "target/elf/elf_file.h"

struct go_relocation {
    uint64_t address, value;
};

/* Zeroed but for `elf`, it is ready for use. Release it with go_image_drop_relocations(). */
struct go_image {
    const struct elf_file *elf;
    VEC(struct go_relocation) relocations; /* sorted by address */
    struct elf_cache cache;
};

/* False unless the file holds all the bytes. Addresses are the file's own. */
bool go_image_read(struct go_image *image, uint64_t address, void *out, size_t size);

/* Reads a C string, cut to fit. */
bool go_image_read_string(struct go_image *image, uint64_t address, char *out, size_t size);

/* Reads a base-128 number of up to 32 bits, and moves `address` past it. */
bool go_image_read_varint(struct go_image *image, uint64_t *address, uint32_t *value);

/* Reads a string that follows its length as a varint, cut to fit. */
bool go_image_read_counted(struct go_image *image, uint64_t address, char *out, size_t size);

/* Reads words that may be pointers, with whatever relocations are loaded. */
bool go_image_read_words(struct go_image *image, uint64_t address, uint64_t *words, size_t count);

/* For a PIE whose linker left its pointers 0 in the file, as lld does. False if there are none. */
bool go_image_load_relocations(struct go_image *image);
void go_image_drop_relocations(struct go_image *image);
