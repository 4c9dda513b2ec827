/* User space's view of a table whose records BPF takes from a pool: who has which, and freeing. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/abi/tables.h"

typedef VEC(uint32_t) indices;

struct table {
    char *records; /* mapped from the kernel */
    size_t record_size;
    struct pool *pool;

    pthread_mutex_t lock; /* over the rest, and the pool's tail */
    uint32_t seen_head;
    indices unsorted;               /* taken, but with no target written in them yet */
    indices unclaimed[TARGETS_MAX]; /* not yet handed to their target's reader */
    uint32_t claimed[TARGETS_MAX];  /* how many have been, and are not back */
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

/* The target must have claimed the record, and BPF must no longer refer to it. */
void table_put_back(struct table *table, uint32_t target, uint32_t index);

uint32_t table_free_count(const struct table *table);
