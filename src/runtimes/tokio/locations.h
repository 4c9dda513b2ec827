/* What the panics in a task's code tell of its source, where nothing names its future. */
#pragma once

#include "runtimes/tokio/image.h"

/* The location that is the fewest calls away from `function`: the program's own if it has one, or
 * else a dependency's. Never Tokio's or the standard library's, which every task has. */
bool tokio_nearest_location(const struct tokio_image *image, uint64_t function,
                            struct tokio_location *location);
