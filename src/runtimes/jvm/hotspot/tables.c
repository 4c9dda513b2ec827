#include "runtimes/jvm/hotspot/tables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/abi/arch.h"

/* A real table has at most 1,400 entries, of at most 48 bytes. */
#define MAX_ENTRIES 8192
#define MAX_ENTRY_BYTES 128
#define MAX_NAME_BYTES 128

struct entry {
    uint8_t bytes[MAX_ENTRY_BYTES];
    uint64_t size;
};

static bool read_entry(struct hotspot_memory memory, uint64_t table, uint64_t stride, size_t index,
                       struct entry *entry)
{
    entry->size = stride;
    return index < MAX_ENTRIES && stride <= sizeof entry->bytes &&
           memory.read(memory.context, table + index * stride, entry->bytes, stride);
}

/* 0 if the number lies outside the entry. */
static uint64_t number_in(const struct entry *entry, uint64_t offset, size_t size)
{
    uint64_t value = 0;

    if (offset <= entry->size && size <= entry->size - offset)
        memcpy(&value, entry->bytes + offset, size);
    return value;
}

static bool read_name(struct hotspot_memory memory, uint64_t address, char name[MAX_NAME_BYTES])
{
    size_t size = MAX_NAME_BYTES - 1;

    memset(name, 0, MAX_NAME_BYTES);
    if (memory.read(memory.context, address, name, size))
        return true;

    size_t in_page = PAGE_BYTES - address % PAGE_BYTES;
    return in_page < size && memory.read(memory.context, address, name, in_page);
}

static void add(struct hotspot_table *table, const char *name, uint64_t value)
{
    if (intern_add(&table->names, name, strlen(name)) == table->values.count)
        *vec_push(&table->values) = value;
}

bool hotspot_table_find(const struct hotspot_table *table, const char *name, uint64_t *value)
{
    uint32_t id;

    if (!intern_find(&table->names, name, strlen(name), &id))
        return false;
    *value = table->values.items[id];
    return true;
}

static bool read_members(struct hotspot_tables *tables, struct hotspot_memory memory,
                         const uint64_t *shape)
{
    struct entry entry;

    for (size_t i = 0; read_entry(memory, shape[HOTSPOT_Structs],
                                  shape[HOTSPOT_StructEntryArrayStride], i, &entry);
         i++) {
        uint64_t type_at = number_in(&entry, shape[HOTSPOT_StructEntryTypeNameOffset], 8);
        uint64_t field_at = number_in(&entry, shape[HOTSPOT_StructEntryFieldNameOffset], 8);
        char type[MAX_NAME_BYTES], field[MAX_NAME_BYTES], name[2 * MAX_NAME_BYTES + 2];

        if (!type_at)
            return i > 0;
        if (!read_name(memory, type_at, type) || !read_name(memory, field_at, field))
            return false;
        snprintf(name, sizeof name, "%s::%s", type, field);

        uint64_t offset = number_in(&entry, shape[HOTSPOT_StructEntryOffsetOffset], 8);
        if (number_in(&entry, shape[HOTSPOT_StructEntryIsStaticOffset], 4))
            add(&tables->addresses, name,
                number_in(&entry, shape[HOTSPOT_StructEntryAddressOffset], 8));
        else if (offset <= INT32_MAX)
            add(&tables->offsets, name, offset);
    }
    return false;
}

/* A table of names and values that ends with a null name. `shape` has where it is, its stride, and
 * the offsets of name and value. */
static bool read_values(struct hotspot_table *table, struct hotspot_memory memory,
                        const uint64_t shape[4], size_t value_size)
{
    struct entry entry;

    for (size_t i = 0; read_entry(memory, shape[0], shape[1], i, &entry); i++) {
        uint64_t name_at = number_in(&entry, shape[2], 8);
        uint64_t value = number_in(&entry, shape[3], value_size);
        char name[MAX_NAME_BYTES];

        if (!name_at)
            return i > 0;
        if (!read_name(memory, name_at, name))
            return false;
        add(table, name, value_size == 4 ? (uint64_t)(int64_t)(int32_t)value : value);
    }
    return false;
}

static bool read_flags(struct hotspot_tables *tables, struct hotspot_memory memory)
{
    uint64_t shape[4];

    return hotspot_table_find(&tables->addresses, "JVMFlag::flags", &shape[0]) &&
           memory.read(memory.context, shape[0], &shape[0], sizeof shape[0]) &&
           hotspot_table_find(&tables->sizes, "JVMFlag", &shape[1]) &&
           hotspot_table_find(&tables->offsets, "JVMFlag::_name", &shape[2]) &&
           hotspot_table_find(&tables->offsets, "JVMFlag::_addr", &shape[3]) &&
           read_values(&tables->flags, memory, shape, 8);
}

bool hotspot_tables_read(struct hotspot_tables *tables, struct hotspot_memory memory,
                         const uint64_t exports[HOTSPOT_EXPORT_COUNT])
{
    uint64_t shape[HOTSPOT_EXPORT_COUNT];

    for (size_t i = 0; i < HOTSPOT_EXPORT_COUNT; i++)
        if (!memory.read(memory.context, exports[i], &shape[i], sizeof shape[i]))
            return false;

    return read_members(tables, memory, shape) &&
           read_values(&tables->sizes, memory, &shape[HOTSPOT_Types], 8) &&
           read_values(&tables->constants, memory, &shape[HOTSPOT_IntConstants], 4) &&
           read_values(&tables->constants, memory, &shape[HOTSPOT_LongConstants], 8) &&
           read_flags(tables, memory);
}

void hotspot_tables_clear(struct hotspot_tables *tables)
{
    struct hotspot_table *all[] = {&tables->offsets, &tables->addresses, &tables->sizes,
                                   &tables->constants, &tables->flags};

    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        intern_clear(&all[i]->names);
        free(all[i]->values.items);
    }
    *tables = (struct hotspot_tables){0};
}
