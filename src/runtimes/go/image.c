#include "runtimes/go/image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"
#include "base/memory.h"
#include "target/elf/cache.h"

#define STRING_PIECE_BYTES 64
#define RELOCATIONS_MAX (4U << 20)

bool go_image_read(struct go_image *image, uint64_t address, void *out, size_t size)
{
    return elf_cache_read(&image->cache, image->elf, address, out, size);
}

bool go_image_read_string(struct go_image *image, uint64_t address, char *out, size_t size)
{
    out[size - 1] = '\0';
    for (size_t done = 0, piece; done + 1 < size; done += piece) {
        piece = MIN(size - 1 - done, STRING_PIECE_BYTES - (address + done) % STRING_PIECE_BYTES);
        /* The string's segment may end within the piece. */
        if (!go_image_read(image, address + done, out + done, piece) &&
            !go_image_read(image, address + done, out + done, piece = 1))
            return false;
        if (memchr(out + done, '\0', piece))
            break;
    }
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
    length = MIN(length, size - 1);
    out[length] = '\0';
    return go_image_read(image, address, out, length);
}

bool go_image_read_words(struct go_image *image, uint64_t address, uint64_t *words, size_t count)
{
    if (!go_image_read(image, address, words, count * sizeof *words))
        return false;
    for (size_t i = 0; image->relocations.items && i < count; i++) {
        struct go_relocation key = {.address = address + i * sizeof *words};
        const struct go_relocation *found = bsearch(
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
            *vec_push(&image->relocations) = (struct go_relocation){entry.r_offset, entry.r_addend};
    }
    if (!image->relocations.items)
        return false;
    vec_sort(&image->relocations, compare_address);
    return true;
}

void go_image_drop_relocations(struct go_image *image)
{
    free(image->relocations.items);
    memset(&image->relocations, 0, sizeof image->relocations);
}
