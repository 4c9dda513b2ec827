#include "runtimes/jvm/hotspot/fields.h"

#include <string.h>

#include "runtimes/jvm/hotspot/stream.h"

#define ACC_STATIC 0x8

/* FieldInfo in JDK 17: the offset is above a tag of two bits, whose lowest says that it is set. */
struct slots {
    uint16_t access, name, type, initial_value, low, high;
};

hotspot_fields hotspot_fields_from_slots(const uint8_t *bytes, size_t size, size_t java_count)
{
    hotspot_fields fields = {0};
    struct slots slots;

    for (size_t i = 0; i < java_count && i < size / sizeof slots; i++) {
        memcpy(&slots, bytes + i * sizeof slots, sizeof slots);
        if (slots.low & 1)
            *vec_push(&fields) = (struct hotspot_field){
                .name = slots.name,
                .type = slots.type,
                .offset = ((uint32_t)slots.high << 16 | slots.low) >> 2,
                .is_static = slots.access & ACC_STATIC,
            };
    }
    return fields;
}

hotspot_fields hotspot_fields_from_stream(const uint8_t *bytes, size_t size, uint32_t extra_flags)
{
    struct hotspot_stream stream = {.bytes = bytes, .size = size, .avoids_zero = true};
    uint32_t java_count = hotspot_stream_number(&stream);
    hotspot_fields fields = {0};

    hotspot_stream_number(&stream); /* how many injected fields follow those */
    for (uint32_t i = 0; i < java_count; i++) {
        struct hotspot_field field;

        field.name = hotspot_stream_number(&stream);
        field.type = hotspot_stream_number(&stream);
        field.offset = hotspot_stream_number(&stream);
        field.is_static = hotspot_stream_number(&stream) & ACC_STATIC;

        uint32_t flags = hotspot_stream_number(&stream);
        for (flags &= extra_flags; flags; flags &= flags - 1)
            hotspot_stream_number(&stream);
        if (stream.has_failed)
            break;
        *vec_push(&fields) = field;
    }
    return fields;
}
