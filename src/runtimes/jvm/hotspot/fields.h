/* The two forms in which HotSpot has listed a class's fields. Fields that it injects are left out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct hotspot_field {
    uint32_t name, type; /* indices into the constant pool */
    uint32_t offset;
    bool is_static;
};

/* Release it with free(fields.items). */
typedef VEC(struct hotspot_field) hotspot_fields;

/* InstanceKlass::_fields, up to JDK 20. */
hotspot_fields hotspot_fields_from_slots(const uint8_t *bytes, size_t size, size_t java_count);

/* InstanceKlass::_fieldinfo_stream, from JDK 21. Each of a field's `extra_flags` brings one more
 * number. */
hotspot_fields hotspot_fields_from_stream(const uint8_t *bytes, size_t size, uint32_t extra_flags);
