#include "runtimes/tokio/x86_uses.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

#define OPCODE_LEA 0x8d
#define IS_FROM_IP(modrm) (((modrm)&0xc7) == 0x05)

struct search {
    const uint64_t *addresses;
    size_t count;
    tokio_use_visit *visit;
    void *context;
};

static int compare_addresses(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return COMPARE(left, right);
}

/* `operand` is 32 bits at `place`, which count from `base`. */
static inline void examine(const struct search *search, const uint8_t *operand, uint64_t place,
                           uint64_t base)
{
    int32_t distance;

    memcpy(&distance, operand, sizeof distance);

    uint64_t used = base + (uint64_t)distance;

    if (used >= search->addresses[0] && used <= search->addresses[search->count - 1] &&
        bsearch(&used, search->addresses, search->count, sizeof used, compare_addresses))
        search->visit(place, used, search->context);
}

static void find_relative(const uint8_t *bytes, size_t size, uint64_t address, void *search)
{
    for (const uint8_t *at = bytes; (at = memchr(at, OPCODE_LEA, bytes + size - at)); at++) {
        uint64_t place = address + (at - bytes) + 2;

        if (IS_FROM_IP(at[1]))
            examine(search, at + 2, place, place + sizeof(int32_t));
    }
}

static void find_absolute(const uint8_t *bytes, size_t size, uint64_t address, void *search)
{
    for (size_t at = 0; at < size; at++)
        examine(search, bytes + at, address + at, 0);
}

void tokio_each_use(const struct tokio_image *image, const uint64_t *addresses, size_t count,
                    tokio_use_visit *visit, void *context)
{
    struct search search = {addresses, count, visit, context};

    if (count)
        tokio_image_scan(image, image->text, find_relative, &search);
    if (count && image->is_fixed)
        tokio_image_scan(image, image->text, find_absolute, &search);
}
