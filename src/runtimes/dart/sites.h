/* Where to probe the Dart VM. Its Dart_* exports hardly run, but lead to the functions that do. */
#pragma once

#include "runtimes/runtime.h"

/* Adds the sites and their abilities. `make_active` is the address of that function, if changes of
 * tag are wanted; otherwise 0. */
int dart_sites_find(uint64_t make_active, struct runtime *runtime, struct error *error);
