/* Probes within the methods of queues that a release build has inlined. Each function returns false
 * if it finds no site, or one that the kernel would refuse. It may have added others by then. */
#pragma once

#include "runtimes/crystal/x86_code.h"
#include "runtimes/runtime.h"

/* Every copy of Fiber::List#push in the program. One must be in `required`, unless that is NULL. */
bool crystal_probe_list_pushes(struct runtime *runtime, struct crystal_code *program,
                               const x86_code *required);

/* Deque#push: in that method, or after a call that grows the Deque. */
bool crystal_probe_deque_method(struct runtime *runtime, struct crystal_code *program,
                                const x86_code *push);
bool crystal_probe_deque_copy(struct runtime *runtime, struct crystal_code *program,
                              struct crystal_reference grow);

/* Runnables#grab, which moves on the head of another scheduler's queue. */
bool crystal_probe_grabs(struct runtime *runtime, struct crystal_code *program,
                         const x86_code *function);
