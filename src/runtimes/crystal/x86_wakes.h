/* The sites at which a fiber enters a queue, or is stolen from one. They need symbols. */
#pragma once

#include "runtimes/crystal/probes.h"
#include "runtimes/crystal/x86_code.h"

/* Adds the sites and abilities that it can prove, and a remark on those that it cannot. */
void crystal_wakes_find(const struct crystal_probing *probing);

/* A method that `caller` calls, or NULL. For those whose symbols a linker may have cut. */
const x86_code *crystal_callee_named(const struct crystal_probing *probing, const x86_code *caller,
                                     const char *method);
