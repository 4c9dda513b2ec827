/* ZGC's coloured references. One that the program has not loaded since its object moved is stale,
 * and leads to the object only through the collector's forwarding tables. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

enum {
    ZGC_YOUNG,
    ZGC_OLD
};

struct zgc {
    bool is_generational;
    char prefix;            /* of its types: JDK 21 calls the single-generation ones X */
    uint64_t good_mask_at;  /* the colour of a reference that is up to date */
    uint64_t offset_mask;   /* the bits of an address that are its place in the heap */
    uint64_t forwarding[2]; /* for each generation, an array with a pointer for each granule */
};

bool zgc_learn(const struct hotspot *vm, struct zgc *zgc);

/* The address of the object now; 0 for null, or if that cannot be told. */
uint64_t zgc_resolve(const struct hotspot *vm, const struct zgc *zgc, uint64_t reference);
