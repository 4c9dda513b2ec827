/* Arithmetic on addresses in a target. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PAGE_BYTES 4096

/* Its place in a cache of 1 << `bits` entries. */
static inline size_t address_slot(uint64_t address, unsigned bits)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}
