/* Where to probe: each change of a task's state, each steal, and each type of task's spawn. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/tokio/types.h"

/* Adds to the runtime's sites, abilities and config. Fails unless every poll would be seen. */
int tokio_sites_find_exchanges(const struct tokio_program *program, struct runtime *runtime,
                               struct error *error);

/* Adds to its sites. Returns for how many types there is none. */
size_t tokio_sites_find_spawns(const struct tokio_program *program, struct runtime *runtime);
