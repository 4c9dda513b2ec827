/* The stack of a virtual thread that waits, which lies "frozen" in chunks in the heap. */
#pragma once

#include "runtimes/jvm/hotspot/frames.h"

struct jvm_frozen {
    const struct hotspot *vm;
    struct walker *walker;
    uint64_t chunk_class;
    int64_t cont_tail, chunk_parent, chunk_sp, chunk_size, chunk_bottom, chunk_arguments;
    uint32_t chunk_words; /* where the frames' room begins */
};

struct jvm_stack {
    enum stack_status status;
    size_t count;
    uint64_t frames[LISTED_FRAMES_MAX]; /* for places_locate() */
};

/* If something is not found, every stack is STACK_UNAVAILABLE. */
struct jvm_frozen jvm_frozen_find(struct walker *walker);

/* Call it now and then: a frame is named only if its code has stayed in place since. */
void jvm_frozen_refresh(const struct jvm_frozen *frozen);

/* Appends the frames to `stack`, and sets its status. */
void jvm_frozen_read(const struct jvm_frozen *frozen, uint64_t continuation,
                     struct jvm_stack *stack);

/* For one that is mounted on a JavaThread, which has its inner frames. STACK_RUNNING unless that is
 * in the JVM or in native code. */
void jvm_frozen_read_mounted(const struct jvm_frozen *frozen, uint64_t continuation,
                             uint64_t carrier, struct jvm_stack *stack);
