/* Switching between stacks. */
#pragma once

#include <stddef.h>

struct context {
    void *stack_pointer;
};

/* Makes the first switch to `context` call `entry`, which must not return. */
void context_init(struct context *context, void *stack, size_t size, void (*entry)(void *),
                  void *argument);

/* Returns when some thread switches back to `from`. */
void context_switch(struct context *from, struct context *to);
