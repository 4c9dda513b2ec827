/* User space's view of a table whose records BPF takes from a pool: who has which, and freeing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/abi.h"

typedef VEC(uint32_t) indices;

struct table {
    char *records; /* mapped from the kernel */
    size_t record_size;
    uint32_t capacity;
    struct pool *pool;
    uint32_t seen_head;
    indices unclaimed; /* taken, but not yet handed to their target's reader */
};

/* Fills the pool. */
void table_init(struct table *table, void *records, size_t record_size, uint32_t capacity,
                struct pool *pool);
void table_release(struct table *table);

static inline void *table_record(const struct table *table, uint32_t index)
{
    return table->records + index * table->record_size;
}

/* Yields, once, each record that BPF has given to `target`; 0 when there are no more. */
uint32_t table_claim(struct table *table, uint32_t target);

/* Takes a record as BPF would; 0 if there is none. */
uint32_t table_take(struct table *table);

/* BPF must no longer refer to the record. */
void table_put_back(struct table *table, uint32_t index);

uint32_t table_free_count(const struct table *table);
