/* The sites in libgc, which may be a library or a part of the program, with or without symbols. */
#pragma once

#include "runtimes/crystal/code.h"
#include "runtimes/runtime.h"

/* Adds the sites and abilities of what it can verify, and leaves out the rest. */
void crystal_collector_find(struct crystal_code *libgc, const struct runtime_options *options,
                            struct runtime *runtime);
