/* For qsort and bsearch. */
#pragma once

#include <stdint.h>

/* -1, 0 or 1. A subtraction could overflow. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Compares addresses, or structures whose first member is an address. */
static inline int compare_address(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}
