/* What the searches for sites share. */
#pragma once

#include "runtimes/tokio/sites.h"

/* False if `at` is NULL or cannot be probed. A site that is there already is shared. */
bool tokio_sites_add(struct runtime *runtime, const struct x86_instruction *at, uint32_t cookie,
                     bool skips_bursts);
