#include "runtimes/jvm/loom/entry.h"

#include <stdlib.h>
#include <string.h>

#define STUBS_MAX_BYTES (1 << 20)
#define HEAPS_MAX 8
#define BLOCKS_MAX 4096

/* StubGenerator::generate_cont_thaw makes two return barriers, and each starts by dropping the
 * frames above the entry, with `mov rsp, [r15 + offset]`. */
static int64_t offset_in(const uint8_t *stubs, size_t size)
{
    static const uint8_t move[] = {0x49, 0x8b, 0xa7};
    int32_t offset = -1, found;
    int count = 0;

    for (size_t at = 0; at + sizeof move + sizeof found <= size; at++) {
        if (memcmp(stubs + at, move, sizeof move) != 0)
            continue;
        memcpy(&found, stubs + at + sizeof move, sizeof found);
        if (count++ && found != offset)
            return -1;
        offset = found;
    }
    return count >= 2 && offset >= 0 ? offset : -1;
}

/* They are made at the start, before any method is compiled. */
static uint64_t find_stubs_in(const struct hotspot *vm, uint64_t heap)
{
    uint64_t space = heap + hotspot_offset(vm, "CodeHeap::_memory");
    uint64_t block = hotspot_follow(vm, space, "VirtualSpace::_low");
    uint32_t shift, segments;

    if (!hotspot_member(vm, heap, "CodeHeap::_log2_segment_size", &shift, sizeof shift) ||
        shift > 16)
        return 0;
    for (int i = 0; i < BLOCKS_MAX; i++, block += (uint64_t)segments << shift) {
        uint64_t blob = block + hotspot_size(vm, "HeapBlock");
        char name[sizeof JVM_CONTINUATION_STUBS] = "";

        if (!hotspot_member(vm, block, "HeapBlock::Header::_length", &segments, sizeof segments) ||
            !segments)
            break;
        hotspot_read(vm, hotspot_follow(vm, blob, "CodeBlob::_name"), name, sizeof name - 1);
        if (strcmp(name, JVM_CONTINUATION_STUBS) == 0)
            return blob;
        if (strstr(name, "nmethod"))
            break;
    }
    return 0;
}

int64_t jvm_find_entry_offset(const struct hotspot *vm)
{
    uint64_t heaps = hotspot_pointer(vm, hotspot_address(vm, "CodeCache::_heaps"));
    uint64_t items = hotspot_follow(vm, heaps, "GrowableArray<int>::_data"), blob = 0;
    uint32_t count, size;

    if (!items || !hotspot_member(vm, heaps, "GrowableArrayBase::_len", &count, sizeof count))
        return -1;
    for (uint64_t i = 0; i < count && i < HEAPS_MAX && !blob; i++)
        blob = find_stubs_in(vm, hotspot_pointer(vm, items + i * sizeof items));
    if (!blob || !hotspot_member(vm, blob, "CodeBlob::_size", &size, sizeof size) ||
        size > STUBS_MAX_BYTES)
        return -1;

    uint8_t *stubs = xcalloc(size + 1, 1);
    int64_t offset = hotspot_read(vm, blob, stubs, size) ? offset_in(stubs, size) : -1;
    free(stubs);
    return offset;
}
