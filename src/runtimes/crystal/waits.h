/* Which wait each caller of the scheduler stands for. */
#pragma once

#include "bpf/abi/runtimes/crystal.h"
#include "runtimes/crystal/layout.h"
#include "runtimes/crystal/names.h"

/* Fills config->returns. False if some did not fit, so that their waits will be unknown. */
bool crystal_waits_find(struct crystal_code *program, const struct crystal_landmarks *landmarks,
                        struct crystal_names *names, struct crystal_config *config);

/* For a return address in the file. NULL if it is not on the way to the scheduler. */
const struct crystal_return *crystal_waits_return(const struct crystal_config *config,
                                                  uint64_t address);

/* For a stack as unwind() gives it, from the switch or the event loop outwards. */
enum crystal_wait crystal_waits_of_stack(const struct crystal_config *config,
                                         const uint64_t *frames, size_t count);
