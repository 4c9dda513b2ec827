/* A set of byte strings, numbered from 0 in the order in which they first came. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

/* A zeroed table is empty. */
struct intern {
    struct intern_entry *by_bytes;
    VEC(struct intern_entry *) by_id;
    size_t memory_bytes;
};

uint32_t intern_add(struct intern *table, const void *bytes, size_t size);
bool intern_find(const struct intern *table, const void *bytes, size_t size, uint32_t *id);
/* As intern_add(), but returns `otherwise` if the bytes are new and there is no room. */
uint32_t intern_add_if(struct intern *table, const void *bytes, size_t size, bool has_room,
                       uint32_t otherwise);

/* The table's own copy: aligned to 8, followed by a zero byte, and never moved. */
const void *intern_bytes(const struct intern *table, uint32_t id);
size_t intern_size(const struct intern *table, uint32_t id);

static inline size_t intern_count(const struct intern *table)
{
    return table->by_id.count;
}

/* For a set of addresses. The first returns whether the address was new. */
static inline bool intern_add_address(struct intern *table, uint64_t address)
{
    size_t count = intern_count(table);

    return intern_add(table, &address, sizeof address) == count;
}

static inline bool intern_has_address(const struct intern *table, uint64_t address)
{
    return intern_find(table, &address, sizeof address, &(uint32_t){0});
}

void intern_clear(struct intern *table);
