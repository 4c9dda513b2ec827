#include "target/elf/chunks.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define RANGE_BYTES_MAX (1U << 30)

bool elf_chunk_next(struct elf_chunk *chunk)
{
    size_t room = MIN(chunk->range.size, ELF_CHUNK_BYTES) + ELF_CHUNK_OVERLAP;
    uint64_t done = chunk->bytes ? chunk->address + chunk->size - chunk->range.address : 0;
    size_t size = MIN(chunk->range.size - done, room);

    if (!size || done >= RANGE_BYTES_MAX)
        return false;
    chunk->bytes = chunk->bytes ?: xcalloc(room, 1);
    chunk->address = chunk->range.address + done;
    chunk->size = MIN(size, ELF_CHUNK_BYTES);
    memset(chunk->bytes + size, 0, room - size);
    return elf_file_read(chunk->file, chunk->address, chunk->bytes, size);
}

uint64_t elf_find_in(const struct elf_file *file, struct elf_section range, const char *text)
{
    elf_each_chunk (chunk, file, range) {
        const uint8_t *found =
            memmem(chunk.bytes, chunk.size + ELF_CHUNK_OVERLAP, text, strlen(text));

        if (found)
            return chunk.address + (found - chunk.bytes);
    }
    return 0;
}

uint64_t elf_find_text(const struct elf_file *file, const char *text)
{
    struct elf_section constants;

    return elf_file_section(file, ".rodata", &constants) ? elf_find_in(file, constants, text) : 0;
}
