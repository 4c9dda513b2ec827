/* Tasks as they are in the process's memory, read while it runs. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/tokio/types.h"

/* As the adapter's read_phase. */
bool tokio_tasks_phase(const struct runtime *runtime, const struct tokio_program *program,
                       uint64_t id, uint64_t header, enum phase *phase);

/* LISTING_UNAVAILABLE if the threads' variables cannot be found, as with musl. */
int tokio_tasks_list(const struct runtime *runtime, const struct tokio_program *program,
                     struct listing *listing);
