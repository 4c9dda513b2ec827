/* ZGC's coloured references. A reference that the program has not loaded since its object moved is
 * stale, and leads to the object only through the collector's forwarding tables. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

/* Sets `collector` and the ZGC members of `vm->heap`. */
bool zgc_learn(struct hotspot *vm);

/* The address of the object now; 0 for null, or if that cannot be told. */
uint64_t zgc_resolve(const struct hotspot *vm, uint64_t reference);
