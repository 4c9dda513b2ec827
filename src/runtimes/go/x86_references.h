/* Quick searches of machine code that decode nothing, and so may find too much. */
#pragma once

#include "base/memory.h"
#include "runtimes/go/pclntab.h"

typedef VEC(uint64_t) go_addresses;

/* Appends the entry of each function that may call one of `callees`. */
void go_x86_find_callers(const struct go_moduledata *module, const go_addresses *callees,
                         go_addresses *callers);

/* Appends the entry of each function whose address `function` may take, as for a closure. */
void go_x86_find_closures(const struct go_moduledata *module, const struct go_function *function,
                          go_addresses *closures);
