/* The stack of the fiber that is open: read from memory, or sampled on request. */
#pragma once

#include "capture/session/session.h"

struct fiber_stack {
    struct session_options options; /* of the session that is being watched */
    uint64_t fiber;                 /* 0: none is open */
    struct dump dump;               /* of that fiber alone, or empty */
    char remark[600];               /* where the stack is from, or why there is none */
    int64_t due_ns;                 /* of fiber_stack_update(); INT64_MAX if never */
    bool wants_samples;
    struct stacks *stacks; /* while it samples */
    struct session *session;
};

/* Turns to another fiber, or with 0 to none. */
void fiber_stack_open(struct fiber_stack *stack, uint64_t fiber);

/* Asks for the stack that the fiber most often has while it runs. That one then stays. */
void fiber_stack_sample(struct fiber_stack *stack);

/* Does the slow work. Reading gives way as soon as `is_needed_elsewhere` says so. */
void fiber_stack_update(struct fiber_stack *stack, bool (*is_needed_elsewhere)(void));

/* NULL if there is none. */
const struct dump_traits *fiber_stack_traits(const struct fiber_stack *stack);
