/* What an adapter needs to unwind stacks and name frames. */
#pragma once

#include <stdint.h>

#include "target/unwind/unwind.h"

/* A place in the target's code. The strings last as long as the runtime. */
struct code_location {
    const char *function;
    const char *file; /* NULL if unknown */
    int line;
};

/* What was captured of a stack. Each part has an ip of 0 if it is absent. */
struct captured_stack {
    struct unwinder *unwinder; /* for native code */
    struct unwind_input thread;
    struct unwind_input resting; /* the fiber's own stack, if no thread is running on that */
    int64_t time_ns;             /* when it was taken: generated code may have changed since */
    uint64_t group_address;      /* from the key of the fiber's group; 0 if that has none */
};

/* The sentences are constants, or NULL. */
struct stack_traits {
    uint32_t copy_bytes;       /* the least that must be copied of a stack */
    const char *caveat;        /* printed with every profile */
    const char *why_truncated; /* printed if stacks lack their outer frames */
};
