/* Following references in a Java heap. src/runtimes/jvm/hotspot/ does the same, and explains it. */
#pragma once

#include "bpf/abi/runtimes/jvm.h"
#include "bpf/core/adapter.h"

/* A forwarding table is at most half full, so hardly any search is longer. Another thread's is cut
 * short, since that code is verified for each caller. */
#define ZGC_PROBES(reader) ((reader) ? 12 : 64)
#define ZGC_VIEWS 3

static __always_inline __u64 zgc_table(struct jvm_heap *heap, reader_t reader, __u64 tables,
                                       __u64 address)
{
    return PEEK(reader, __u64, tables + ((address & heap->offset_mask) >> ZGC_GRANULE_SHIFT) * 8);
}

/* Where the object is now, or 0 if that cannot be told. */
static __always_inline __u64 zgc_forward(struct jvm_heap *heap, reader_t reader, __u64 table,
                                         __u64 address)
{
    if (!table)
        return address;

    __u64 index =
        (address & heap->offset_mask) - PEEK(reader, __u64, table + heap->forwarding_start);
    index >>= PEEK(reader, __u8, table + heap->forwarding_shift) & 31;
    __u32 mask = PEEK(reader, __u32, table + heap->forwarding_length) - 1;
    __u32 hash = zgc_hash(index);

    for (int i = 0; i < ZGC_PROBES(reader); i++) {
        __u64 entry =
            PEEK(reader, __u64, table + heap->forwarding_entries + 8ULL * ((hash + i) & mask));

        if (!ZGC_ENTRY_IS_USED(entry))
            return address;
        if (ZGC_ENTRY_INDEX(entry) == index)
            return (address & ~heap->offset_mask) | ZGC_ENTRY_OFFSET(entry);
    }
    return 0;
}

/* With one generation the heap is mapped once for each colour, and we cannot fault a page in. */
static __always_inline __u64 zgc_mapped_view(struct jvm_heap *heap, reader_t reader, __u64 address)
{
    __u64 offset = address & heap->offset_mask, header;

    if (reader || !address || peek(NULL, &header, sizeof header, address))
        return address;
    UNROLLED
    for (int view = 0; view < ZGC_VIEWS; view++) {
        address = offset | (heap->offset_mask + 1) << view;
        if (peek(NULL, &header, sizeof header, address))
            return address;
    }
    return 0;
}

/* The number of the one remap bit that is set. */
static __always_inline __u32 zgc_remap(__u64 colour)
{
    __u32 bits = colour >> ZGC_REMAP_SHIFT;

    bits &= -bits;
    return (bits >> 1 & 1) + 2 * (bits >> 2 & 1) + 3 * (bits >> 3 & 1);
}

/* From a reference of full width to where its object is now. */
static __always_inline __u64 jvm_resolve(struct jvm_heap *heap, reader_t reader, __u64 reference)
{
    if (heap->collector == JVM_SHENANDOAH) {
        __u64 mark = PEEK(reader, __u64, reference);
        bool is_moved = (mark & JVM_MARK_FORWARDED) == JVM_MARK_FORWARDED && mark >> 2;

        return is_moved ? mark - JVM_MARK_FORWARDED : reference;
    }

    __u64 good_mask = PEEK(reader, __u64, heap->good_mask_at), address, table;
    if (heap->collector == JVM_ZGC_SINGLE) {
        address = good_mask | (reference & heap->offset_mask);
        table = reference & (good_mask | (heap->offset_mask + 1) << 2)
                    ? 0
                    : zgc_table(heap, reader, heap->forwarding[0], address);
    } else {
        __u32 remap = zgc_remap(reference), stale = remap ^ zgc_remap(good_mask);

        address = reference >> ZGC_COLOUR_BITS ? reference >> (ZGC_REMAP_SHIFT + 1 + remap) : 0;
        if (!stale || !address)
            return address;
        table = 0;
        if (stale == 1 || (stale == 3 && (reference & ZGC_REMEMBERED) != ZGC_REMEMBERED))
            table = zgc_table(heap, reader, heap->forwarding[0], address);
        if (stale != 1 && !table)
            table = zgc_table(heap, reader, heap->forwarding[1], address);
    }
    address = zgc_forward(heap, reader, table, address);
    return heap->collector == JVM_ZGC_SINGLE ? zgc_mapped_view(heap, reader, address) : address;
}

/* A number of up to 8 bytes; 0 if it cannot be read. */
static __always_inline __u64 jvm_word(reader_t reader, __u64 address, __u32 bytes)
{
    __u64 value = 0;

    peek(reader, &value, ((bytes - 1) & 7) + 1, address);
    return value;
}

/* What is at an address. */
enum jvm_slot {
    JVM_SLOT_FIELD,
    JVM_SLOT_HANDLE, /* a reference that is never compressed */
    JVM_SLOT_CLASS,
};

static __always_inline __u64 jvm_decode_for(struct jvm_heap *heap, reader_t reader, __u64 address,
                                            enum jvm_slot kind)
{
    if (kind == JVM_SLOT_CLASS) {
        __u64 bits = jvm_word(reader, address + heap->class_offset, heap->class_bytes);
        return heap->class_base + (bits >> heap->class_drop_bits << heap->class_shift);
    }

    __u64 value = jvm_word(reader, address, kind == JVM_SLOT_FIELD ? heap->reference_bytes : 8);
    if (value && kind == JVM_SLOT_FIELD)
        value = heap->reference_base + (value << heap->reference_shift);
    if (!value || heap->collector == JVM_MOVES_IN_PAUSES)
        return value;
    return jvm_resolve(heap, reader, value);
}

/* Verified once. It calls no function, since it can end the deepest chain of calls. */
__noinline __u64 jvm_decode_here(struct jvm_heap *heap, __u64 address, enum jvm_slot kind)
{
    return heap ? jvm_decode_for(heap, NULL, address, kind) : 0;
}

static __noinline __u64 jvm_decode_there(struct jvm_heap *heap, reader_t reader, __u64 address,
                                         enum jvm_slot kind)
{
    return reader ? jvm_decode_for(heap, reader, address, kind) : 0;
}

static __always_inline __u64 jvm_decode(struct jvm_heap *heap, reader_t reader, __u64 address,
                                        enum jvm_slot kind)
{
    return reader ? jvm_decode_there(heap, reader, address, kind)
                  : jvm_decode_here(heap, address, kind);
}

/* The object in a field, or 0. A null `object` leads to an address that cannot be read. */
static __always_inline __u64 jvm_field(struct jvm_heap *heap, reader_t reader, __u64 object,
                                       __u32 offset)
{
    return jvm_decode(heap, reader, object + offset, JVM_SLOT_FIELD);
}

/* The object of the OopHandle at `address`. */
static __always_inline __u64 jvm_handle(struct jvm_heap *heap, reader_t reader, __u64 address)
{
    return jvm_decode(heap, reader, PEEK(reader, __u64, address), JVM_SLOT_HANDLE);
}

/* With no header to read, it is an address that no class has. */
static __always_inline __u64 jvm_class(struct jvm_heap *heap, reader_t reader, __u64 object)
{
    return jvm_decode(heap, reader, object, JVM_SLOT_CLASS);
}

/* The first offset from this one at which a reference can be. */
static __always_inline __u32 jvm_align(struct jvm_heap *heap, __u32 offset)
{
    return (offset + heap->reference_bytes - 1) & -heap->reference_bytes;
}

static __always_inline __u32 jvm_length(struct jvm_heap *heap, reader_t reader, __u64 array)
{
    return PEEK(reader, __u32, array + heap->array_length);
}

/* The address of an element in an array of objects. */
static __always_inline __u64 jvm_element_at(struct jvm_heap *heap, __u64 array, __u32 index)
{
    return array + jvm_align(heap, heap->array_bytes) + (__u64)index * heap->reference_bytes;
}
