#include "runtimes/tokio/uses.h"

#include <string.h>

#include "base/compare.h"

#define USES_MAX (1 << 20)

struct search {
    const char *constants;
    size_t count, size;
    tokio_uses uses;
};

static void add_if_wanted(struct search *search, uint64_t place, uint64_t target)
{
    const char *first = search->constants, *last = first + (search->count - 1) * search->size;

    if (compare_address(&target, first) < 0 || compare_address(&target, last) > 0)
        return;

    const char *found = bsearch(&target, first, search->count, search->size, compare_address);

    if (found && search->uses.count < USES_MAX)
        *vec_push(&search->uses) = (struct tokio_use){place, (found - first) / search->size};
}

tokio_uses tokio_find_uses(const struct tokio_image *image, const void *constants, size_t count,
                           size_t size)
{
    struct search search = {constants, count, .size = size};
    struct elf_section text = count ? image->text : (struct elf_section){0};
    int32_t immediate;

    code_each_reference (use, image->file, text, CODE_TAKES_ADDRESS)
        add_if_wanted(&search, use.place, use.target);
    /* Code for a fixed address can also have the address as an immediate. */
    elf_each_chunk (chunk, image->file, image->is_fixed ? text : (struct elf_section){0}) {
        for (size_t at = 0; at < chunk.size; at++) {
            memcpy(&immediate, chunk.bytes + at, sizeof immediate);
            add_if_wanted(&search, chunk.address + at, immediate);
        }
    }
    if (search.uses.count == USES_MAX)
        search.uses.count = 0;
    return search.uses;
}
