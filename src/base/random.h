/* Chance, for keeping what we do out of step with what the target does. */
#pragma once

#include <stdint.h>
#include <sys/random.h>

/* Evenly spread over `middle` plus or minus the share `spread` of it. */
static inline int64_t random_near(int64_t middle, double spread)
{
    int32_t bits = 0;

    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0)
        return middle;
    return middle + (int64_t)((double)middle * spread * bits / INT32_MAX);
}
