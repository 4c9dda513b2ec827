/* A quick look at many goroutines, to tell which are alike. */
#pragma once

#include "runtimes/runtime.h"

/* The adapter's survey(). */
uint64_t go_survey(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds);
