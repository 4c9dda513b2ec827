/* What patching code costs the target, as when probes or scheduler hooks go on. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The last two times that the same code was patched. It starts as zeros. */
struct patch_price {
    size_t sites;
    int64_t took_ns[2];
};

/* Of a patch that took `took_ns` of our CPU time, and of undoing it. */
int64_t patch_cost_ns(struct patch_price *price, size_t sites, int64_t took_ns);
