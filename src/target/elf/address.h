/* Hashing of addresses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fibonacci hashing: the index of `address` in a cache of 1 << `bits` entries. */
static inline size_t address_slot(uint64_t address, unsigned bits)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}
