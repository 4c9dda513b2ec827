/* An estimate with its uncertainty, and the 95% interval that follows from that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/report/metric.h"

/* Zeroed, it is exactly 0. */
struct estimate {
    int64_t sure;    /* the part that was counted */
    double more;     /* the part that was estimated */
    double variance; /* of that part, by chance */
    double doubt;    /* the standard deviation of a systematic error, which all rows share */
    double unit;     /* what one more observation would add; 0 if nothing was estimated */
};

static inline int64_t estimate_value(struct estimate estimate)
{
    return estimate.sure + (int64_t)estimate.more;
}

struct estimate estimate_add(struct estimate a, struct estimate b);

/* Scales the estimated part. */
struct estimate estimate_scale(struct estimate estimate, double factor);

struct bounds estimate_bounds(struct estimate estimate);

/* Of two estimates of one figure, the one with the narrower bounds for its size. */
struct estimate estimate_better(struct estimate a, struct estimate b);

/* The value, or UNKNOWN if it could be off by a factor of two, as an estimate of 0 always could. */
int64_t bounds_shown(struct bounds bounds, int64_t value);
