/* Ranges of addresses, each with a value. Where several hold an address, the highest rank wins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define RANGE_NAME_MAX 4096 /* bytes; the rest is cut */

struct range {
    uint64_t start, end;
    uint64_t value;
    uint32_t rank;
};

/* A zeroed table is empty. */
struct range_table {
    VEC(struct range) ranges;
    VEC(char) names;
    bool is_sorted;
};

/* Both return false, and add nothing, once the table has reached its bound. */
bool range_table_add(struct range_table *table, struct range range);
bool range_table_add_named(struct range_table *table, struct range range, const char *name);

void range_table_sort(struct range_table *table);

/* NULL if no range holds the address. The result lasts until the next addition. */
const struct range *range_table_find(struct range_table *table, uint64_t address);
const char *range_table_find_name(struct range_table *table, uint64_t address);

void range_table_clear(struct range_table *table);
