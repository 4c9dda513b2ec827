#include "runtimes/jvm/hotspot/zgc.h"

#define MAX_HEAP_STRUCT_BYTES (1 << 17)
#define MAX_PROBES 4096
#define ATTEMPTS 3

#define ZGC_YOUNG 0
#define ZGC_OLD 1

/* JDK 21 has both kinds of ZGC, and starts the single-generation one's names with X, not Z. */
#define NAMED(is_x, rest) ((is_x) ? "X" rest : "Z" rest)

/* The tables do not list the generations, which lie within the ZHeap. Each has its id, pointers to
 * the heap's page allocator and page table, and then its forwarding table: a size and an array. */
static bool find_generations(struct hotspot *vm, uint64_t heap)
{
    int64_t size = hotspot_size(vm, "ZHeap");
    uint64_t allocator = heap + hotspot_offset(vm, "ZHeap::_page_allocator");
    uint64_t page_table = heap + hotspot_offset(vm, "ZHeap::_page_table");
    uint64_t granules = (vm->heap.offset_mask + 1) >> ZGC_GRANULE_SHIFT;

    if (size <= 0 || size > MAX_HEAP_STRUCT_BYTES)
        return false;

    AUTO_FREE uint64_t *words = xcalloc(size, 1);
    size_t count = hotspot_read(vm, heap, words, size) ? size / sizeof *words : 0;
    size_t found = 0;

    for (size_t i = 0; i + 4 < count; i++) {
        uint8_t id = words[i];

        if (id <= ZGC_OLD && words[i + 1] == allocator && words[i + 2] == page_table &&
            words[i + 3] && words[i + 3] <= granules) {
            vm->heap.forwarding[id] = words[i + 4];
            found++;
        }
    }
    return found == 2 && vm->heap.forwarding[ZGC_YOUNG] && vm->heap.forwarding[ZGC_OLD];
}

static bool learn_forwarding(struct hotspot *vm, bool is_x)
{
    struct jvm_heap *heap = &vm->heap;

    heap->forwarding_start = hotspot_offset(vm, NAMED(is_x, "Forwarding::_virtual"));
    heap->forwarding_shift = hotspot_offset(vm, NAMED(is_x, "Forwarding::_object_alignment_shift"));
    heap->forwarding_length = hotspot_offset(vm, NAMED(is_x, "Forwarding::_entries"));
    heap->forwarding_entries = hotspot_size(vm, NAMED(is_x, "Forwarding"));
    return (heap->forwarding_start | heap->forwarding_shift | heap->forwarding_length |
            heap->forwarding_entries) <= INT32_MAX;
}

bool zgc_learn(struct hotspot *vm)
{
    bool has_both = hotspot_size(vm, "XHeap") >= 0;
    bool is_generational = has_both ? hotspot_flag(vm, "ZGenerational")
                                    : hotspot_offset(vm, "ZHeap::_forwarding_table") < 0;
    bool is_x = has_both && !is_generational;
    uint64_t globals =
        hotspot_pointer(vm, hotspot_address(vm, NAMED(is_x, "GlobalsForVMStructs::_instance_p")));
    const char *offset_mask = is_x ? "XGlobalsForVMStructs::_XAddressOffsetMask"
                                   : "ZGlobalsForVMStructs::_ZAddressOffsetMask";
    const char *good_mask = is_x              ? "XGlobalsForVMStructs::_XAddressGoodMask"
                            : is_generational ? "ZGlobalsForVMStructs::_ZPointerLoadGoodMask"
                                              : "ZGlobalsForVMStructs::_ZAddressGoodMask";
    uint64_t heap = hotspot_pointer(vm, hotspot_address(vm, "Universe::_collectedHeap"));
    int64_t inner = hotspot_offset(vm, NAMED(is_x, "CollectedHeap::_heap"));

    vm->heap.collector = is_generational ? JVM_ZGC_GENERATIONAL : JVM_ZGC_SINGLE;
    vm->heap.offset_mask = hotspot_pointer(vm, hotspot_follow(vm, globals, offset_mask));
    vm->heap.good_mask_at = hotspot_follow(vm, globals, good_mask);
    if (!heap || inner < 0 || !vm->heap.offset_mask || !vm->heap.good_mask_at ||
        !learn_forwarding(vm, is_x))
        return false;
    if (is_generational)
        return find_generations(vm, heap + inner);

    uint64_t table = heap + inner + hotspot_offset(vm, NAMED(is_x, "Heap::_forwarding_table"));
    vm->heap.forwarding[0] =
        hotspot_follow(vm, table, NAMED(is_x, "GranuleMapForForwarding::_map"));
    return vm->heap.forwarding[0];
}

static uint64_t forwarding_of(const struct hotspot *vm, int generation, uint64_t offset)
{
    return hotspot_pointer(vm, vm->heap.forwarding[generation] + (offset >> ZGC_GRANULE_SHIFT) * 8);
}

/* Changes `offset` if its object has moved. */
static bool forward(const struct hotspot *vm, int generation, uint64_t *offset)
{
    uint64_t forwarding = forwarding_of(vm, generation, *offset);
    uint64_t start, shift, length;

    if (!forwarding)
        return true;
    if (!hotspot_read(vm, forwarding + vm->heap.forwarding_start, &start, 8) ||
        !hotspot_read(vm, forwarding + vm->heap.forwarding_shift, &shift, 8) ||
        !hotspot_read(vm, forwarding + vm->heap.forwarding_length, &length, 8) || start > *offset ||
        shift > ZGC_GRANULE_SHIFT || !length || (length & (length - 1)))
        return false;

    uint64_t entries = forwarding + vm->heap.forwarding_entries;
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
static uint64_t resolve_generational(const struct hotspot *vm, uint64_t reference,
                                     uint64_t good_mask)
{
    unsigned remap = reference >> ZGC_REMAP_SHIFT & 0xf, good = good_mask >> ZGC_REMAP_SHIFT & 0xf;

    if (!(reference >> ZGC_COLOUR_BITS) || !remap || !good)
        return 0;

    /* An address's lowest bits are zero, and overlap the remap bits above the one that is set. */
    int number = __builtin_ctz(remap), stale = number ^ __builtin_ctz(good);
    uint64_t address = reference >> (ZGC_REMAP_SHIFT + 1 + number);
    uint64_t offset = address & vm->heap.offset_mask;
    if (!stale)
        return address;

    bool is_young = stale == 1 || (stale == 3 && (reference & ZGC_REMEMBERED) != ZGC_REMEMBERED &&
                                   forwarding_of(vm, ZGC_YOUNG, offset));
    if (!forward(vm, is_young ? ZGC_YOUNG : ZGC_OLD, &offset))
        return 0;
    return (address & ~vm->heap.offset_mask) | offset;
}

/* As ZBarrier::weak_load_barrier_on_oop. The third colour means "remapped",
 * and such a reference is up to date while marking too. */
static uint64_t resolve_single(const struct hotspot *vm, uint64_t reference, uint64_t good_mask)
{
    uint64_t remapped = (vm->heap.offset_mask + 1) << 2, offset = reference & vm->heap.offset_mask;

    if (!(reference & (good_mask | remapped)) && !forward(vm, 0, &offset))
        return 0;
    return good_mask | offset;
}

uint64_t zgc_resolve(const struct hotspot *vm, uint64_t reference)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t good_mask = hotspot_pointer(vm, vm->heap.good_mask_at);
        uint64_t address = vm->heap.collector == JVM_ZGC_GENERATIONAL
                               ? resolve_generational(vm, reference, good_mask)
                               : resolve_single(vm, reference, good_mask);

        if (good_mask && hotspot_pointer(vm, vm->heap.good_mask_at) == good_mask)
            return address;
    }
    return 0;
}
