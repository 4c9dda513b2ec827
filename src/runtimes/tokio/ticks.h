/* How a sample tells one long poll from many short ones: by the scheduler's tick. */
#pragma once

#include "runtimes/tokio/types.h"

/* Fills `config->schedulers`, with addresses in the process. A LocalSet gets none: its tick does
 * not move between polls. */
void tokio_ticks_find(const struct tokio_program *program, uint64_t bias,
                      struct tokio_config *config);

/* Fills `context_tls` and `context_core` for the scheduler of a type of task, unless it is a
 * LocalSet. */
bool tokio_core_find(const struct tokio_program *program, const struct tokio_type *type,
                     struct tokio_scheduler *scheduler);
