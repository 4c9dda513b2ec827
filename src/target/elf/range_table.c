#include "target/elf/range_table.h"

#include <stdlib.h>

#include "base/compare.h"

#define MAX_RANGES (2 << 20)
#define MAX_NAME_BYTES (128 << 20)
#define MAX_OVERLAP 64 /* how far back a search looks for a range that encloses later ones */

bool range_table_add(struct range_table *table, struct range range)
{
    if (table->ranges.count >= MAX_RANGES)
        return false;
    *vec_push(&table->ranges) = range;
    table->is_sorted = false;
    return true;
}

bool range_table_add_named(struct range_table *table, struct range range, const char *name)
{
    range.value = table->names.count;
    if (table->names.count >= MAX_NAME_BYTES || !range_table_add(table, range))
        return false;
    for (size_t i = 0; i < RANGE_NAME_MAX && name[i]; i++)
        *vec_push(&table->names) = name[i];
    *vec_push(&table->names) = '\0';
    return true;
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->rank, b->rank);
}

void range_table_sort(struct range_table *table)
{
    if (!table->is_sorted)
        vec_sort(&table->ranges, by_start);
    table->is_sorted = true;
}

const struct range *range_table_find(struct range_table *table, uint64_t address)
{
    const struct range *best = NULL;
    size_t low = 0, high = table->ranges.count;

    range_table_sort(table);
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->ranges.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MAX_OVERLAP; back++) {
        const struct range *range = &table->ranges.items[low - back];

        if (address < range->end && (!best || range->rank > best->rank))
            best = range;
    }
    return best;
}

const char *range_table_find_name(struct range_table *table, uint64_t address)
{
    const struct range *range = range_table_find(table, address);

    return range ? table->names.items + range->value : NULL;
}

void range_table_clear(struct range_table *table)
{
    free(table->ranges.items);
    free(table->names.items);
    *table = (struct range_table){0};
}
