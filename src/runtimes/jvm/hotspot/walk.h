/* Walking a captured stack through HotSpot's frames: compiled, interpreted and its stubs'. */
#pragma once

#include "runtimes/jvm/hotspot/places.h"

struct walker {
    const struct hotspot *vm;
    struct code_cache *cache; /* NULL if this JVM's frames cannot be walked */
    struct places *places;
    bool keeps_frame_pointers;
    uint64_t call_stub_return; /* through which the JVM's own code calls Java's */
    struct code_range interpreter;
    VEC(struct code_range) callers; /* the parts of it that run while their frame is in a call */
    int64_t sender_sp_slot, last_sp_slot, wrapper_slot; /* in words from fp */
};

/* Stacks must come in order of time. What it gives for a Java frame is no address, but a number
 * that only places_locate() understands. */
struct unwind_result walk_stack(struct walker *walker, const struct captured_stack *stack,
                                uint64_t *addresses, size_t capacity);

/* For a thread that has left Java code, from the registers in its JavaFrameAnchor. The caller has
 * moved the code cache to that moment. `last_ip` is where the walk ended. */
struct unwind_result walk_from_anchor(struct walker *walker, const struct unwind_input *anchor,
                                      uint64_t *addresses, size_t capacity, uint64_t *last_ip);
