/* Go stacks, which go on across the runtime's own stack and through calls into C and the vDSO. */
#pragma once

#include "runtimes/go/files.h"
#include "runtimes/runtime.h"

/* See `unwind` in struct adapter. */
struct unwind_result go_unwind(struct go_files *files, const struct captured_stack *stack,
                               uint64_t *addresses, size_t capacity);
