#include "runtimes/go/image.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "base/memory.h"

#define BLOCK_SIZE 4096
#define BLOCK_COUNT 127
#define RELOCATIONS_MAX (4U << 20)

struct block {
    uint64_t address;
    bool is_filled;
    uint8_t bytes[BLOCK_SIZE];
};

struct relocation {
    uint64_t address, value;
};

struct go_image {
    const struct elf_file *elf;
    VEC(struct relocation) relocations; /* sorted by address */
    struct block blocks[BLOCK_COUNT];
};

struct go_image *go_image_open(const struct elf_file *elf)
{
    struct go_image *image = xcalloc(1, sizeof *image);

    image->elf = elf;
    return image;
}

void go_image_close(struct go_image *image)
{
    if (image)
        go_image_drop_relocations(image);
    free(image);
}

/* The bytes from `address` to the end of its block; NULL where a segment ends within the block. */
static const uint8_t *cached(struct go_image *image, uint64_t address, size_t *available)
{
    struct block *block = &image->blocks[address / BLOCK_SIZE % BLOCK_COUNT];
    size_t skip = address % BLOCK_SIZE;

    if (!block->is_filled || block->address != address - skip) {
        block->address = address - skip;
        block->is_filled = elf_file_read(image->elf, block->address, block->bytes, BLOCK_SIZE);
    }
    *available = BLOCK_SIZE - skip;
    return block->is_filled ? block->bytes + skip : NULL;
}

bool go_image_read(struct go_image *image, uint64_t address, void *out, size_t size)
{
    size_t available;
    const uint8_t *bytes = cached(image, address, &available);

    if (!bytes || size > available)
        return elf_file_read(image->elf, address, out, size);
    memcpy(out, bytes, size);
    return true;
}

bool go_image_read_string(struct go_image *image, uint64_t address, char *out, size_t size)
{
    size_t length = 0;

    while (length + 1 < size) {
        size_t available, room = size - 1 - length;
        const uint8_t *bytes = cached(image, address + length, &available);
        uint8_t byte;

        if (!bytes) {
            if (!elf_file_read(image->elf, address + length, &byte, 1))
                return false;
            bytes = &byte;
            available = 1;
        }
        available = available < room ? available : room;
        if (memccpy(out + length, bytes, '\0', available))
            return true;
        length += available;
    }
    out[length] = '\0';
    return true;
}

bool go_image_read_varint(struct go_image *image, uint64_t *address, uint32_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint8_t byte;

        if (!go_image_read(image, (*address)++, &byte, 1))
            return false;
        *value |= (uint32_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

bool go_image_read_counted(struct go_image *image, uint64_t address, char *out, size_t size)
{
    uint32_t length;

    if (!go_image_read_varint(image, &address, &length))
        return false;
    if (length >= size)
        length = size - 1;
    out[length] = '\0';
    return go_image_read(image, address, out, length);
}

bool go_image_read_words(struct go_image *image, uint64_t address, uint64_t *words, size_t count)
{
    if (!go_image_read(image, address, words, count * sizeof *words))
        return false;
    for (size_t i = 0; image->relocations.items && i < count; i++) {
        struct relocation key = {.address = address + i * sizeof *words};
        const struct relocation *found = bsearch(
            &key, image->relocations.items, image->relocations.count, sizeof key, compare_address);

        if (found)
            words[i] = found->value;
    }
    return true;
}

bool go_image_load_relocations(struct go_image *image)
{
    struct elf_section table;

    if (!elf_file_section(image->elf, ".rela.dyn", &table) &&
        !elf_file_section(image->elf, ".rela", &table))
        return false;
    for (uint64_t i = 0; i < table.size / sizeof(Elf64_Rela) && i < RELOCATIONS_MAX; i++) {
        Elf64_Rela entry;

        if (!go_image_read(image, table.address + i * sizeof entry, &entry, sizeof entry))
            break;
        if (ELF64_R_TYPE(entry.r_info) == RELOCATION_RELATIVE)
            *vec_push(&image->relocations) = (struct relocation){entry.r_offset, entry.r_addend};
    }
    if (!image->relocations.items)
        return false;
    qsort(image->relocations.items, image->relocations.count, sizeof(struct relocation),
          compare_address);
    return true;
}

void go_image_drop_relocations(struct go_image *image)
{
    free(image->relocations.items);
    memset(&image->relocations, 0, sizeof image->relocations);
}
