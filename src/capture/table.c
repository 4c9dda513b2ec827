#include "capture/table.h"

#include <stdlib.h>
#include <string.h>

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
    *table = (struct table){records, (record_size + 7) / 8 * 8, capacity, pool, 0, {0}};
    for (uint32_t index = 1; index < capacity; index++)
        push(pool, index);
}

void table_release(struct table *table)
{
    free(table->unclaimed.items);
}

uint32_t table_claim(struct table *table, uint32_t target)
{
    /* What lies behind the pool's head is a log of the records that were taken. */
    for (uint32_t head = LOAD(table->pool->head); table->seen_head != head; table->seen_head++)
        *vec_push(&table->unclaimed) = table->pool->indices[table->seen_head % POOL_SIZE];

    for (size_t i = table->unclaimed.count; i-- > 0;) {
        uint32_t index = table->unclaimed.items[i];
        uint32_t owner = LOAD(*(uint32_t *)table_record(table, index));

        if (owner != target && owner != TARGET_DISCARDED)
            continue;
        table->unclaimed.items[i] = table->unclaimed.items[--table->unclaimed.count];
        if (owner == target)
            return index;
        table_put_back(table, index);
    }
    return 0;
}

uint32_t table_take(struct table *table)
{
    struct pool *pool = table->pool;

    for (uint32_t head = LOAD(pool->head); head != pool->tail;) {
        uint32_t index = pool->indices[head % POOL_SIZE];
        if (__atomic_compare_exchange_n(&pool->head, &head, head + 1, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
            return index;
    }
    return 0;
}

void table_put_back(struct table *table, uint32_t index)
{
    memset(table_record(table, index), 0, table->record_size);
    push(table->pool, index);
}

uint32_t table_free_count(const struct table *table)
{
    return table->pool->tail - LOAD(table->pool->head);
}
