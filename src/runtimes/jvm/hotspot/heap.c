#include "runtimes/jvm/hotspot/heap.h"

#include <sys/param.h>

#include "bpf/abi/utf8.h"
#include "runtimes/jvm/hotspot/zgc.h"

int64_t hotspot_heap_epoch(const struct hotspot *vm)
{
    uint64_t heap = hotspot_pointer(vm, hotspot_address(vm, "Universe::_collectedHeap"));
    uint32_t count;
    uint8_t is_active;

    if (!heap ||
        !(hotspot_member(vm, heap, "CollectedHeap::_is_stw_gc_active", &is_active, 1) ||
          hotspot_member(vm, heap, "CollectedHeap::_is_gc_active", &is_active, 1)) ||
        !hotspot_member(vm, heap, "CollectedHeap::_total_collections", &count, sizeof count))
        return HOTSPOT_NO_HEAP;
    return is_active ? HOTSPOT_IN_PAUSE : (int64_t)count;
}

/* The current address of the object that an uncompressed reference refers to. */
static uint64_t resolve(const struct hotspot *vm, uint64_t reference)
{
    if (!reference || vm->heap.collector == JVM_MOVES_IN_PAUSES)
        return reference;
    if (vm->heap.collector != JVM_SHENANDOAH)
        return zgc_resolve(vm, reference);

    uint64_t mark = hotspot_pointer(vm, reference);
    bool is_moved = (mark & JVM_MARK_FORWARDED) == JVM_MARK_FORWARDED && mark != JVM_MARK_FORWARDED;
    return is_moved ? mark - JVM_MARK_FORWARDED : reference;
}

uint64_t hotspot_reference_at(const struct hotspot *vm, uint64_t address)
{
    const struct jvm_heap *heap = &vm->heap;
    uint64_t value = 0;

    if (!address || !hotspot_read(vm, address, &value, heap->reference_bytes) || !value)
        return 0;
    return resolve(vm, heap->reference_base + (value << heap->reference_shift));
}

uint64_t hotspot_reference(const struct hotspot *vm, uint64_t object, int64_t offset)
{
    return object && offset >= 0 ? hotspot_reference_at(vm, object + offset) : 0;
}

uint64_t hotspot_handle(const struct hotspot *vm, uint64_t slot)
{
    return resolve(vm, hotspot_pointer(vm, slot));
}

bool hotspot_value(const struct hotspot *vm, uint64_t object, int64_t offset, void *out,
                   size_t size)
{
    return object && offset >= 0 && hotspot_read(vm, object + offset, out, size);
}

uint64_t hotspot_class_of(const struct hotspot *vm, uint64_t object)
{
    const struct jvm_heap *heap = &vm->heap;
    uint64_t value = 0;

    if (!hotspot_value(vm, object, heap->class_offset, &value, heap->class_bytes))
        return 0;
    value >>= heap->class_drop_bits;
    return value ? heap->class_base + (value << heap->class_shift) : 0;
}

bool hotspot_array(const struct hotspot *vm, uint64_t object, struct hotspot_array *array)
{
    uint64_t klass = hotspot_class_of(vm, object);
    /* Klass::_layout_helper, which is negative for an array. */
    struct {
        uint8_t element_log2, element_type, header_bytes;
        int8_t tag;
    } layout;
    int32_t length;

    if (!klass || !hotspot_member(vm, klass, "Klass::_layout_helper", &layout, sizeof layout) ||
        layout.tag >= 0 || layout.element_log2 > 3 ||
        !hotspot_value(vm, object, vm->heap.array_length, &length, sizeof length) || length < 0)
        return false;
    *array =
        (struct hotspot_array){object + layout.header_bytes, length, 1u << layout.element_log2};
    return true;
}

uint64_t hotspot_element_address(const struct hotspot *vm, const struct hotspot_array *array,
                                 uint32_t index)
{
    if (index >= array->length || array->element_bytes != vm->heap.reference_bytes)
        return 0;
    return array->elements + (uint64_t)index * array->element_bytes;
}

uint64_t hotspot_element(const struct hotspot *vm, const struct hotspot_array *array,
                         uint32_t index)
{
    return hotspot_reference_at(vm, hotspot_element_address(vm, array, index));
}

static uint32_t unit_at(const uint8_t *bytes, size_t index, bool is_wide)
{
    return is_wide ? bytes[2 * index] | (uint32_t)bytes[2 * index + 1] << 8 : bytes[index];
}

/* UTF-8, cut to fit, from `count` units of Latin-1, or of UTF-16 if `is_wide`. */
static void transcode(const uint8_t *bytes, size_t count, bool is_wide, char *out, size_t size)
{
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t code = unit_at(bytes, i, is_wide);
        uint32_t next = i + 1 < count ? unit_at(bytes, i + 1, is_wide) : 0;

        if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            i++;
        } else if ((code & 0xf800) == 0xd800 || !code) {
            code = 0xfffd;
        }

        if (used + utf8_length(code) >= size)
            break;
        for (uint32_t encoded = utf8_encode(code); encoded; encoded >>= 8)
            out[used++] = (char)encoded;
    }
    out[used] = '\0';
}

bool hotspot_string(const struct hotspot *vm, uint64_t object, char *out, size_t size)
{
    struct hotspot_array array;
    uint8_t coder;

    if (!size ||
        hotspot_class_of(vm, object) !=
            hotspot_pointer(vm, hotspot_address(vm, HOTSPOT_STRING_CLASS)) ||
        !hotspot_value(vm, object, vm->string.coder, &coder, sizeof coder) || coder > 1 ||
        !hotspot_array(vm, hotspot_reference(vm, object, vm->string.value), &array) ||
        array.element_bytes != 1)
        return false;

    size_t count = MIN(array.length >> coder, size);
    AUTO_FREE uint8_t *bytes = xcalloc(count + 1, 2);

    if (!hotspot_read(vm, array.elements, bytes, count << coder))
        return false;
    transcode(bytes, count, coder, out, size);
    return true;
}
