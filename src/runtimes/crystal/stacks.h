/* The stacks of fibers that are not running, read from the live process. */
#pragma once

#include "runtimes/runtime.h"

/* Unwinds from registers that were saved or last seen. `from` needs only ip, sp and fp. */
struct unwind_result crystal_unwind_live(const struct process *process, struct unwinder *unwinder,
                                         struct unwind_input from, uint64_t *addresses,
                                         size_t capacity);

/* As an adapter's unwind(). */
struct unwind_result crystal_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                    uint64_t *addresses, size_t capacity);
