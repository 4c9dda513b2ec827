#include "target/elf/cache.h"

#include <string.h>

bool elf_cache_read(struct elf_cache *cache, const struct elf_file *file, uint64_t address,
                    void *out, size_t size)
{
    struct elf_block *block = &cache->blocks[address / sizeof block->bytes % ELF_CACHE_BLOCKS];
    size_t skip = address % sizeof block->bytes;
    uint64_t end = address - skip + sizeof block->bytes;

    if (size <= end - address && block->end != end)
        block->end =
            elf_file_read(file, address - skip, block->bytes, sizeof block->bytes) ? end : 0;
    /* The bytes cross the end of the block, or a segment starts or ends within it. */
    if (size > end - address || !block->end)
        return elf_file_read(file, address, out, size);
    memcpy(out, block->bytes + skip, size);
    return true;
}
