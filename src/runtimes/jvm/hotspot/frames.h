/*
 * Java stacks for profiles, from the captured bytes and the JVM's code cache. An adapter keeps a
 * `struct hotspot_frames *`, and passes its unwind() and locate() on to the functions here.
 */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"
#include "runtimes/runtime.h"

struct hotspot_frames;

/* Sets the runtime's `stack_traits`, or its `why_no_frames`. `vm` must outlive the result. */
struct hotspot_frames *hotspot_frames_open(const struct hotspot *vm, struct runtime *runtime);
void hotspot_frames_close(struct hotspot_frames *frames);

/* For walking frames that are on no thread's stack. NULL if this JVM's cannot be walked. */
struct walker *hotspot_frames_walker(struct hotspot_frames *frames);

/* Stacks must come in order of time. What it gives for a Java frame is no address, but a number
 * that only hotspot_frames_locate() understands. */
struct unwind_result hotspot_frames_unwind(struct hotspot_frames *frames,
                                           const struct captured_stack *stack, uint64_t *addresses,
                                           size_t capacity);

size_t hotspot_frames_locate(const struct hotspot_frames *frames, uint64_t address,
                             struct code_location *locations, size_t capacity);
