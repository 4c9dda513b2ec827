/* Learning how a JVM lays out its frames, for an adapter's unwind() and locate(). */
#pragma once

#include "runtimes/jvm/hotspot/walk.h"

/* Fills a zeroed `walker`, which `vm` must outlive. Sets the runtime's `stack_traits`, or its
 * `why_no_frames`. */
void hotspot_frames_open(struct walker *walker, const struct hotspot *vm, struct runtime *runtime);
void hotspot_frames_close(struct walker *walker);
