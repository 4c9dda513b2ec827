/* Go stacks, which go on across the runtime's own stack and through calls into C and the vDSO. */
#pragma once

#include "runtimes/go/files.h"
#include "runtimes/runtime.h"

struct go_unwinder;

/* Release it with free(). */
struct go_unwinder *go_unwinder_new(const struct go_files *files);

/* See `unwind` in struct adapter. */
struct unwind_result go_unwind(struct go_unwinder *unwinder, const struct captured_stack *stack,
                               uint64_t *addresses, size_t capacity);
