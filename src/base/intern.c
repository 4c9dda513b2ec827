#include "base/intern.h"

#include <stdlib.h>
#include <string.h>

#define uthash_malloc(size) xcalloc(1, size)
#include <uthash.h>

struct intern_entry {
    UT_hash_handle hh;
    uint32_t id;
    _Alignas(8) char bytes[];
};

bool intern_find(const struct intern *table, const void *bytes, size_t size, uint32_t *id)
{
    struct intern_entry *entry;

    HASH_FIND(hh, table->by_bytes, size ? bytes : "", size, entry);
    if (entry)
        *id = entry->id;
    return entry;
}

uint32_t intern_add(struct intern *table, const void *bytes, size_t size)
{
    uint32_t id;

    if (intern_find(table, bytes, size, &id))
        return id;

    struct intern_entry *entry = xcalloc(1, sizeof *entry + size + 1);
    if (size)
        memcpy(entry->bytes, bytes, size);
    entry->id = intern_count(table);
    *vec_push(&table->by_id) = entry;
    HASH_ADD_KEYPTR(hh, table->by_bytes, entry->bytes, size, entry);
    table->memory_bytes += sizeof *entry + size + 1;
    return entry->id;
}

uint32_t intern_add_if(struct intern *table, const void *bytes, size_t size, bool has_room,
                       uint32_t otherwise)
{
    if (has_room)
        return intern_add(table, bytes, size);
    intern_find(table, bytes, size, &otherwise);
    return otherwise;
}

const void *intern_bytes(const struct intern *table, uint32_t id)
{
    return table->by_id.items[id]->bytes;
}

size_t intern_size(const struct intern *table, uint32_t id)
{
    return table->by_id.items[id]->hh.keylen;
}

void intern_clear(struct intern *table)
{
    HASH_CLEAR(hh, table->by_bytes);
    vec_each (entry, &table->by_id)
        free(*entry);
    free(table->by_id.items);
    *table = (struct intern){0};
}
