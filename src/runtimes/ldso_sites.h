/* Where to learn that a dynamic loader has changed the process's libraries. */
#pragma once

#include "runtimes/runtime.h"

#define LDSO_SITES_MAX 16

/* Returns how many it has filled in: none unless the module is a loader. */
size_t ldso_sites_find(const struct module *module, struct probe_site sites[LDSO_SITES_MAX]);
