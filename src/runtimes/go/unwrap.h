/* For a dump: the function that a goroutine's wrappers call. BPF has its own unwrap.h. */
#pragma once

#include "runtimes/go/view.h"

struct go_start {
    uint64_t pc;      /* g.startpc */
    uint64_t closure; /* of that function, if the goroutine has yet to run; otherwise 0 */
    uint64_t stack_low, stack_high;
    const uint64_t *frames; /* its whole stack, the innermost first, if that could be read */
    size_t frame_count;
};

/* The entry of that function, or of the last wrapper that can be seen through. */
uint64_t go_unwrap(const struct go_view *view, const struct go_start *start);
