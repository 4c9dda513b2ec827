#include "capture/kernel/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"

#define LOAD(lvalue) __atomic_load_n(&(lvalue), __ATOMIC_ACQUIRE)

static void push(struct pool *pool, uint32_t index)
{
    pool->indices[pool->tail % POOL_SIZE] = index;
    __atomic_store_n(&pool->tail, pool->tail + 1, __ATOMIC_RELEASE);
}

void table_init(struct table *table, void *records, size_t record_size, uint32_t capacity,
                struct pool *pool)
{
    /* The kernel aligns the values of an array to 8 bytes. */
    *table =
        (struct table){.records = records, .record_size = (record_size + 7) / 8 * 8, .pool = pool};
    pthread_mutex_init(&table->lock, NULL);
    for (uint32_t index = 1; index < capacity; index++)
        push(pool, index);
}

void table_release(struct table *table)
{
    free(table->unsorted.items);
    for (uint32_t target = 0; target < TARGETS_MAX; target++)
        free(table->unclaimed[target].items);
}

static uint32_t owner_of(const struct table *table, uint32_t index)
{
    return LOAD(*(uint32_t *)table_record(table, index));
}

static void recycle(struct table *table, uint32_t index)
{
    memset(table_record(table, index), 0, table->record_size);
    push(table->pool, index);
}

static void sort_taken(struct table *table)
{
    size_t kept = 0;

    /* What lies behind the pool's head is a log of the records that were taken. */
    for (uint32_t head = LOAD(table->pool->head); table->seen_head != head; table->seen_head++)
        *vec_push(&table->unsorted) = table->pool->indices[table->seen_head % POOL_SIZE];

    vec_each (index, &table->unsorted) {
        uint32_t owner = owner_of(table, *index);

        if (owner == TARGET_DISCARDED)
            recycle(table, *index);
        else if (owner)
            *vec_push(&table->unclaimed[owner % TARGETS_MAX]) = *index;
        else
            table->unsorted.items[kept++] = *index;
    }
    table->unsorted.count = kept;
}

uint32_t table_claim(struct table *table, uint32_t target)
{
    indices *own = &table->unclaimed[target];
    uint32_t index = 0;

    SCOPED_LOCK(&table->lock);
    sort_taken(table);
    while (!index && own->count) {
        index = own->items[--own->count];
        /* A row is given its target before its fiber has found a place. */
        if (owner_of(table, index) == TARGET_DISCARDED) {
            recycle(table, index);
            index = 0;
        }
    }
    table->claimed[target] += index != 0;
    /* BPF counts what it takes, but not what it discards, nor what we put back. */
    if (!index)
        __atomic_store_n(&table->pool->held[target], table->claimed[target], __ATOMIC_RELAXED);
    return index;
}

uint32_t table_take(struct table *table)
{
    struct pool *pool = table->pool;

    for (uint32_t head = LOAD(pool->head); head != LOAD(pool->tail);) {
        uint32_t index = pool->indices[head % POOL_SIZE];
        if (__atomic_compare_exchange_n(&pool->head, &head, head + 1, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
            return index;
    }
    return 0;
}

void table_put_back(struct table *table, uint32_t target, uint32_t index)
{
    SCOPED_LOCK(&table->lock);
    table->claimed[target]--;
    recycle(table, index);
}

uint32_t table_free_count(const struct table *table)
{
    uint32_t head = LOAD(table->pool->head);

    return LOAD(table->pool->tail) - head;
}
