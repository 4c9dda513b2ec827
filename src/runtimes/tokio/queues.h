/* Where the schedulers keep the tasks that are ready. */
#pragma once

#include "runtimes/tokio/types.h"

/* Fills `config->flavours`. False unless every queue of every scheduler in the program has been
 * found. */
bool tokio_queues_find(const struct tokio_program *program, struct tokio_config *config);
