#include "runtimes/jvm/hotspot/code_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "target/elf/address.h"

#define MAX_HEAPS 8
#define MAX_HOPS 8192 /* for all the addresses of one moment */
#define MAX_HEADER_BYTES 1024
#define MAX_FRAME_WORDS 65536
#define FREE_SEGMENT 0xff
#define CACHE_BITS 13
#define MAX_BLOCKS 500000
#define FULL_OPTIMIZATION 4 /* a CompLevel */

struct heap {
    uint64_t start, end;
    uint64_t segment_map;
    uint32_t segment_log2;
};

struct code_cache {
    const struct hotspot *vm;
    struct heap heaps[MAX_HEAPS];
    size_t heap_count;
    struct code_range bounds;
    int64_t block_bytes, header_bytes;

    uint64_t unloadings_at;
    int64_t unloadings;
    int64_t quiet_since_ns; /* no code has been freed since */
    int64_t time_ns;
    int hops;

    uint64_t starts[1 << CACHE_BITS]; /* by address: the blob that last held it */
    struct blob blobs[1 << CACHE_BITS];
};

/* A block's header and its blob's, read at once so that they belong together. */
struct header {
    const struct hotspot *vm;
    uint8_t bytes[MAX_HEADER_BYTES];
    size_t size, blob_offset;
};

static size_t slot_of(uint64_t address)
{
    return address_slot(address, CACHE_BITS);
}

static bool read_heap(const struct hotspot *vm, uint64_t address, struct heap *heap)
{
    uint64_t memory = address + hotspot_offset(vm, "CodeHeap::_memory");
    uint64_t map = address + hotspot_offset(vm, "CodeHeap::_segmap");

    heap->start = hotspot_follow(vm, memory, "VirtualSpace::_low");
    heap->end = hotspot_follow(vm, memory, "VirtualSpace::_high_boundary");
    heap->segment_map = hotspot_follow(vm, map, "VirtualSpace::_low");
    return address &&
           hotspot_member(vm, address, "CodeHeap::_log2_segment_size", &heap->segment_log2, 4) &&
           heap->segment_log2 < 16 && heap->start && heap->start < heap->end && heap->segment_map;
}

static bool read_heaps(struct code_cache *cache)
{
    const struct hotspot *vm = cache->vm;
    uint64_t list = hotspot_pointer(vm, hotspot_address(vm, "CodeCache::_heaps"));
    uint64_t items = hotspot_follow(vm, list, "GrowableArray<int>::_data");
    uint32_t count;

    if (!items || !hotspot_member(vm, list, "GrowableArrayBase::_len", &count, sizeof count) ||
        count > MAX_HEAPS)
        return false;
    for (; cache->heap_count < count; cache->heap_count++)
        if (!read_heap(vm, hotspot_pointer(vm, items + 8 * cache->heap_count),
                       &cache->heaps[cache->heap_count]))
            return false;
    cache->bounds.start = hotspot_pointer(vm, hotspot_address(vm, "CodeCache::_low_bound"));
    cache->bounds.end = hotspot_pointer(vm, hotspot_address(vm, "CodeCache::_high_bound"));
    return cache->bounds.start && cache->bounds.start < cache->bounds.end;
}

static void count_unloadings(struct code_cache *cache)
{
    int64_t count = -1;

    if (!cache->unloadings_at)
        count = hotspot_heap_epoch(cache->vm);
    else if (!hotspot_read(cache->vm, cache->unloadings_at, &count, sizeof count))
        count = -1;
    if (count < 0 || count != cache->unloadings)
        cache->quiet_since_ns = now_ns();
    cache->unloadings = count;
}

struct code_cache *code_cache_open(const struct hotspot *vm, uint64_t unloadings)
{
    struct code_cache *cache = xcalloc(1, sizeof *cache);

    cache->vm = vm;
    cache->block_bytes = hotspot_size(vm, "HeapBlock");
    cache->header_bytes = cache->block_bytes + hotspot_size(vm, "nmethod");
    cache->unloadings_at = unloadings;
    cache->unloadings = -1;
    if (cache->block_bytes <= 0 || cache->header_bytes <= cache->block_bytes ||
        cache->header_bytes > MAX_HEADER_BYTES || !read_heaps(cache)) {
        free(cache);
        return NULL;
    }
    count_unloadings(cache);
    return cache;
}

struct code_range code_cache_bounds(const struct code_cache *cache)
{
    return cache->bounds;
}

void code_cache_move_to(struct code_cache *cache, int64_t time_ns)
{
    cache->time_ns = time_ns;
    cache->hops = 0;
    count_unloadings(cache);
}

/* CodeHeap::find_block_for: a segment's byte is a step back towards the first of its block. */
static uint64_t find_start(struct code_cache *cache, uint64_t address)
{
    for (const struct heap *heap = cache->heaps; heap < cache->heaps + cache->heap_count; heap++) {
        uint64_t segment = (address - heap->start) >> heap->segment_log2;
        uint8_t step;

        if (address < heap->start || address >= heap->end)
            continue;
        for (; cache->hops < MAX_HOPS; segment -= step) {
            cache->hops++;
            if (!hotspot_read(cache->vm, heap->segment_map + segment, &step, 1) ||
                step == FREE_SEGMENT || step > segment)
                return 0;
            if (!step)
                return heap->start + (segment << heap->segment_log2) + cache->block_bytes;
        }
    }
    return 0;
}

/* 0 if this JVM has no such member. */
static uint64_t member(const struct header *header, const char *name, size_t size)
{
    int64_t offset = hotspot_offset(header->vm, name);
    uint64_t value = 0;

    if (offset >= 0 && header->blob_offset + offset + size <= header->size)
        memcpy(&value, header->bytes + header->blob_offset + offset, size);
    return value;
}

/* JDK 23 turned most addresses in a blob into offsets, some of them of 16 bits. */
static void describe(const struct header *header, struct blob *blob)
{
    bool has_offsets = hotspot_offset(header->vm, "CodeBlob::_code_begin") < 0;
    uint64_t ready = member(header, "CodeBlob::_frame_complete_offset", has_offsets ? 2 : 4);
    uint64_t frame_words = member(header, "CodeBlob::_frame_size", 4);

    blob->end = blob->start + member(header, "CodeBlob::_size", 4);
    blob->name_address = member(header, "CodeBlob::_name", 8);
    blob->code = has_offsets ? blob->start + member(header, "CodeBlob::_code_offset", 4)
                             : member(header, "CodeBlob::_code_begin", 8);
    blob->frame_bytes = frame_words < MAX_FRAME_WORDS ? 8 * frame_words : 0;
    blob->frame_ready = ready < INT16_MAX ? blob->code + ready : 0;

    /* Read less if the name lies near the end of a mapping. */
    for (size_t size = sizeof blob->name - 1; size > 4; size /= 2)
        if (hotspot_read(header->vm, blob->name_address, blob->name, size))
            break;
    blob->kind = strcmp(blob->name, "nmethod") == 0          ? BLOB_METHOD
                 : strcmp(blob->name, "native nmethod") == 0 ? BLOB_NATIVE_METHOD
                                                             : BLOB_STUB;
    if (blob->kind == BLOB_STUB)
        return;
    blob->method =
        member(header, "nmethod::_method", 8) | member(header, "CompiledMethod::_method", 8);
    blob->entry = has_offsets ? blob->code + member(header, "nmethod::_verified_entry_offset", 2)
                              : member(header, "nmethod::_verified_entry_point", 8);
    blob->compile_id = member(header, "nmethod::_compile_id", 4);
    blob->code_bytes = blob->start + member(header, "CodeBlob::_data_offset", 4) - blob->code;
    blob->is_optimized = member(header, "nmethod::_comp_level", 1) == FULL_OPTIMIZATION;
    blob->is_discarded = member(header, "nmethod::_state", 1) != 0;
}

static bool read_blob(const struct code_cache *cache, uint64_t start, struct blob *blob)
{
    struct header header = {.vm = cache->vm, .size = cache->header_bytes};

    *blob = (struct blob){.start = start, .until_ns = now_ns()};
    if (!hotspot_read(cache->vm, start - cache->block_bytes, header.bytes, header.size) ||
        !member(&header, "HeapBlock::Header::_used", 1))
        return false;
    header.blob_offset = cache->block_bytes;
    describe(&header, blob);
    return blob->start < blob->code && blob->code < blob->end;
}

static bool is_same(const struct blob *old, const struct blob *new)
{
    return old->start == new->start && old->end == new->end &&
           old->name_address == new->name_address && old->method == new->method &&
           old->compile_id == new->compile_id;
}

static const struct blob *refresh(struct code_cache *cache, uint64_t start)
{
    struct blob *known = &cache->blobs[slot_of(start)], fresh;

    if (!read_blob(cache, start, &fresh))
        return NULL;
    if (is_same(known, &fresh)) {
        known->until_ns = fresh.until_ns;
        return known;
    }
    count_unloadings(cache);
    fresh.since_ns = cache->quiet_since_ns;
    *known = fresh;
    return known;
}

static bool holds(const struct blob *blob, uint64_t address)
{
    return blob && address >= blob->code && address < blob->end;
}

bool code_cache_find(struct code_cache *cache, uint64_t address, struct blob *blob)
{
    uint64_t *start = &cache->starts[slot_of(address)];
    const struct blob *found = &cache->blobs[slot_of(*start)];

    if (!holds(found, address) || found->until_ns < cache->time_ns) {
        *start = find_start(cache, address);
        found = &cache->blobs[slot_of(*start)];
        if (!holds(found, address) || found->until_ns < cache->time_ns)
            found = *start ? refresh(cache, *start) : NULL;
    }
    if (!holds(found, address) || found->since_ns > cache->time_ns)
        return false;
    *blob = *found;
    return true;
}

/* A heap's blocks follow one another, and each starts with its length in segments. */
void code_cache_each_blob(const struct code_cache *cache,
                          bool (*visit)(const struct blob *blob, void *context), void *context)
{
    int blocks = 0;

    for (const struct heap *heap = cache->heaps; heap < cache->heaps + cache->heap_count; heap++) {
        uint32_t length;
        struct blob blob;

        for (uint64_t block = heap->start;
             block < heap->end && blocks++ < MAX_BLOCKS &&
             hotspot_member(cache->vm, block, "HeapBlock::Header::_length", &length,
                            sizeof length) &&
             length;
             block += (uint64_t)length << heap->segment_log2)
            if (read_blob(cache, block + cache->block_bytes, &blob) && !visit(&blob, context))
                break;
    }
}
