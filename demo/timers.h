/* Sleeping fibers, ordered by their wake_ns. Any thread may call these. */
#pragma once

#include <stdbool.h>

#include "fiber.h"

/* Returns whether it is now the first to wake. */
bool timers_add(struct fiber *fiber);

/* NEVER if no fiber sleeps. */
int64_t timers_next_ns(void);

/* Removes a fiber that is due by `time_ns`. NULL if none is. */
struct fiber *timers_take(int64_t time_ns);
