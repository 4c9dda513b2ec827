/* A limit on a rate, which lets two seconds' worth come at once. */
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "base/clock.h"

/* `*due_ns` starts at 0. */
static inline bool rate_limit_take(int64_t *due_ns, int per_s, int64_t time_ns)
{
    if (*due_ns - time_ns >= 2 * NS_PER_S)
        return false;
    *due_ns = MAX(*due_ns, time_ns) + NS_PER_S / per_s;
    return true;
}
