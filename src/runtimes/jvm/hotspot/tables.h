/* Copies of the tables in which HotSpot describes itself. Look things up through vm.h. */
#pragma once

#include "base/intern.h"

struct hotspot_memory {
    bool (*read)(const void *context, uint64_t address, void *out, size_t size);
    const void *context;
};

/* The variables of libjvm.so, each without its leading "gHotSpotVM". */
#define HOTSPOT_EXPORTS(X)          \
    X(Structs)                      \
    X(StructEntryArrayStride)       \
    X(StructEntryTypeNameOffset)    \
    X(StructEntryFieldNameOffset)   \
    X(StructEntryIsStaticOffset)    \
    X(StructEntryOffsetOffset)      \
    X(StructEntryAddressOffset)     \
    X(Types)                        \
    X(TypeEntryArrayStride)         \
    X(TypeEntryTypeNameOffset)      \
    X(TypeEntrySizeOffset)          \
    X(IntConstants)                 \
    X(IntConstantEntryArrayStride)  \
    X(IntConstantEntryNameOffset)   \
    X(IntConstantEntryValueOffset)  \
    X(LongConstants)                \
    X(LongConstantEntryArrayStride) \
    X(LongConstantEntryNameOffset)  \
    X(LongConstantEntryValueOffset)

enum hotspot_export {
#define X(name) HOTSPOT_##name,
    HOTSPOT_EXPORTS(X)
#undef X
    HOTSPOT_EXPORT_COUNT
};

struct hotspot_table {
    struct intern names;
    VEC(uint64_t) values; /* by a name's number */
};

struct hotspot_tables {
    struct hotspot_table offsets, addresses, sizes, constants;
    struct hotspot_table flags; /* where each value is */
};

/* False if they are not there yet, or are no tables. Clear them either way. */
bool hotspot_tables_read(struct hotspot_tables *tables, struct hotspot_memory memory,
                         const uint64_t exports[HOTSPOT_EXPORT_COUNT]);
void hotspot_tables_clear(struct hotspot_tables *tables);

bool hotspot_table_find(const struct hotspot_table *table, const char *name, uint64_t *value);
