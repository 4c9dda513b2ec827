#include "runtimes/jvm/hotspot/zgc.h"

#include <stdio.h>
#include <stdlib.h>

#include "bpf/abi/runtimes/jvm_collectors.h"

#define MAX_HEAP_STRUCT_BYTES (1 << 17)
#define MAX_PROBES 4096
#define ATTEMPTS 3

/* A member's name under this JVM's prefix. */
struct name {
    char text[64];
};
#define NAMED(zgc, rest) (named(zgc, rest).text)

static struct name named(const struct zgc *zgc, const char *rest)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%c%s", zgc->prefix, rest);
    return name;
}

static uint64_t global_address(const struct hotspot *vm, const struct zgc *zgc, const char *name)
{
    uint64_t globals =
        hotspot_pointer(vm, hotspot_address(vm, NAMED(zgc, "GlobalsForVMStructs::_instance_p")));
    char member[96];

    snprintf(member, sizeof member, "%cGlobalsForVMStructs::_%c%s", zgc->prefix, zgc->prefix, name);
    return hotspot_follow(vm, globals, member);
}

/* The tables do not list the generations, which lie within the ZHeap. Each has its id, pointers to
 * the heap's page allocator and page table, and then its forwarding table: a size and an array. */
static bool find_generations(const struct hotspot *vm, struct zgc *zgc, uint64_t heap)
{
    int64_t size = hotspot_size(vm, "ZHeap");
    uint64_t allocator = heap + hotspot_offset(vm, "ZHeap::_page_allocator");
    uint64_t page_table = heap + hotspot_offset(vm, "ZHeap::_page_table");
    uint64_t granules = (zgc->offset_mask + 1) >> ZGC_GRANULE_SHIFT;

    if (size <= 0 || size > MAX_HEAP_STRUCT_BYTES)
        return false;

    uint64_t *words = xcalloc(size, 1);
    size_t count = hotspot_read(vm, heap, words, size) ? size / sizeof *words : 0;
    size_t found = 0;

    for (size_t i = 0; i + 4 < count; i++) {
        uint8_t id = words[i];

        if (id <= ZGC_OLD && words[i + 1] == allocator && words[i + 2] == page_table &&
            words[i + 3] && words[i + 3] <= granules) {
            zgc->forwarding[id] = words[i + 4];
            found++;
        }
    }
    free(words);
    return found == 2 && zgc->forwarding[ZGC_YOUNG] && zgc->forwarding[ZGC_OLD];
}

bool zgc_learn(const struct hotspot *vm, struct zgc *zgc)
{
    bool has_both = hotspot_size(vm, "XHeap") >= 0;

    zgc->is_generational = has_both ? hotspot_flag(vm, "ZGenerational")
                                    : hotspot_offset(vm, "ZHeap::_forwarding_table") < 0;
    zgc->prefix = has_both && !zgc->is_generational ? 'X' : 'Z';
    zgc->offset_mask = hotspot_pointer(vm, global_address(vm, zgc, "AddressOffsetMask"));
    zgc->good_mask_at =
        global_address(vm, zgc, zgc->is_generational ? "PointerLoadGoodMask" : "AddressGoodMask");

    uint64_t heap = hotspot_pointer(vm, hotspot_address(vm, "Universe::_collectedHeap"));
    int64_t inner = hotspot_offset(vm, NAMED(zgc, "CollectedHeap::_heap"));
    if (!heap || inner < 0 || !zgc->offset_mask || !zgc->good_mask_at)
        return false;
    if (zgc->is_generational)
        return find_generations(vm, zgc, heap + inner);

    uint64_t table = heap + inner + hotspot_offset(vm, NAMED(zgc, "Heap::_forwarding_table"));
    zgc->forwarding[0] = hotspot_follow(vm, table, NAMED(zgc, "GranuleMapForForwarding::_map"));
    return zgc->forwarding[0];
}

static uint64_t forwarding_of(const struct hotspot *vm, const struct zgc *zgc, int generation,
                              uint64_t offset)
{
    return hotspot_pointer(vm, zgc->forwarding[generation] + (offset >> ZGC_GRANULE_SHIFT) * 8);
}

/* Changes `offset` if its object has moved. */
static bool forward(const struct hotspot *vm, const struct zgc *zgc, int generation,
                    uint64_t *offset)
{
    uint64_t forwarding = forwarding_of(vm, zgc, generation, *offset);
    uint64_t start, shift, length;

    if (!forwarding)
        return true;
    if (!hotspot_member(vm, forwarding, NAMED(zgc, "Forwarding::_virtual"), &start, 8) ||
        !hotspot_member(vm, forwarding, NAMED(zgc, "Forwarding::_object_alignment_shift"), &shift,
                        8) ||
        !hotspot_member(vm, forwarding, NAMED(zgc, "Forwarding::_entries"), &length, 8) ||
        start > *offset || shift > ZGC_GRANULE_SHIFT || !length || (length & (length - 1)))
        return false;

    uint64_t entries = forwarding + hotspot_size(vm, NAMED(zgc, "Forwarding"));
    uint64_t index = (*offset - start) >> shift;
    for (uint64_t i = 0; i < MAX_PROBES; i++) {
        uint64_t entry;

        if (!hotspot_read(vm, entries + ((zgc_hash(index) + i) & (length - 1)) * 8, &entry, 8))
            return false;
        if (!ZGC_ENTRY_IS_USED(entry))
            return true;
        if (ZGC_ENTRY_INDEX(entry) == index) {
            *offset = ZGC_ENTRY_OFFSET(entry);
            return true;
        }
    }
    return false;
}

/* As ZBarrier::make_load_good and remap_generation. */
static uint64_t resolve_generational(const struct hotspot *vm, const struct zgc *zgc,
                                     uint64_t reference, uint64_t good_mask)
{
    unsigned remap = reference >> ZGC_REMAP_SHIFT & 0xf, good = good_mask >> ZGC_REMAP_SHIFT & 0xf;

    if (!(reference >> ZGC_COLOUR_BITS) || !remap || !good)
        return 0;

    /* An address's lowest bits are zero, and overlap the remap bits above the one that is set. */
    int number = __builtin_ctz(remap), stale = number ^ __builtin_ctz(good);
    uint64_t address = reference >> (ZGC_REMAP_SHIFT + 1 + number);
    uint64_t offset = address & zgc->offset_mask;
    if (!stale)
        return address;

    bool is_young = stale == 1 || (stale == 3 && (reference & ZGC_REMEMBERED) != ZGC_REMEMBERED &&
                                   forwarding_of(vm, zgc, ZGC_YOUNG, offset));
    if (!forward(vm, zgc, is_young ? ZGC_YOUNG : ZGC_OLD, &offset))
        return 0;
    return (address & ~zgc->offset_mask) | offset;
}

/* As ZBarrier::weak_load_barrier_on_oop. The third colour means "remapped",
 * and such a reference is up to date while marking too. */
static uint64_t resolve_single(const struct hotspot *vm, const struct zgc *zgc, uint64_t reference,
                               uint64_t good_mask)
{
    uint64_t remapped = (zgc->offset_mask + 1) << 2, offset = reference & zgc->offset_mask;

    if (!(reference & (good_mask | remapped)) && !forward(vm, zgc, 0, &offset))
        return 0;
    return good_mask | offset;
}

uint64_t zgc_resolve(const struct hotspot *vm, const struct zgc *zgc, uint64_t reference)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t good_mask = hotspot_pointer(vm, zgc->good_mask_at);
        uint64_t address = zgc->is_generational
                               ? resolve_generational(vm, zgc, reference, good_mask)
                               : resolve_single(vm, zgc, reference, good_mask);

        if (good_mask && hotspot_pointer(vm, zgc->good_mask_at) == good_mask)
            return address;
    }
    return 0;
}
