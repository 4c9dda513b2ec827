/* The symbolic execution of a Crystal function and its callees, along all their paths. */
#pragma once

#include "arch/x86/flow.h"
#include "runtimes/crystal/x86_code.h"

/* Follows calls to `depth` levels, but not those of `leaves`: NULL, or a list that ends with 0. The
 * facts of the shortest paths come first. There are none if `function` is NULL. */
struct x86_flow crystal_flow_of(struct crystal_code *code, const x86_code *function, unsigned depth,
                                const uint64_t *leaves);

static inline bool crystal_is_call(const struct x86_fact *fact, uint64_t function)
{
    return fact->action == X86_FACT_CALL &&
           x86_equal(fact->place, (struct x86_value){X86_BASE_ZERO, (int64_t)function});
}

static inline bool crystal_sets_own_field(const struct x86_fact *fact, int64_t constant)
{
    return fact->action == X86_FACT_WRITE && fact->place.base == X86_BASE_ARGUMENT &&
           x86_equal(fact->value, (struct x86_value){X86_BASE_ZERO, constant});
}
