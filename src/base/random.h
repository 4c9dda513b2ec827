/* Jitter, so that our periods do not alias with the target's. */
#pragma once

#include <stdint.h>
#include <sys/random.h>

/* Uniform in middle * (1 - spread) to middle * (1 + spread). */
static inline int64_t random_near(int64_t middle, double spread)
{
    int32_t bits = 0;

    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0)
        return middle;
    return middle + (int64_t)((double)middle * spread * bits / INT32_MAX);
}
