#include "model/estimate/bounds.h"

#include <math.h>

#define Z_95 1.96
#define BOUND_MAX 4e18

struct estimate estimate_add(struct estimate a, struct estimate b)
{
    return (struct estimate){a.sure + b.sure, floor(a.more) + floor(b.more),
                             a.variance + b.variance, a.doubt + b.doubt, fmax(a.unit, b.unit)};
}

struct estimate estimate_scale(struct estimate estimate, double factor)
{
    estimate.more *= factor;
    estimate.variance *= factor * factor;
    estimate.doubt *= factor;
    return estimate;
}

/* A quantile of the gamma distribution, by the approximation of Wilson and Hilferty. */
static double gamma_quantile(double mean, double variance, double z)
{
    if (mean <= 0)
        return 0;

    double ninth = variance / (9 * mean * mean);
    /* It holds from a shape of 1. A wider one gets the bounds of that shape, stretched. */
    if (ninth > 1.0 / 9)
        return z < 0 ? 0 : gamma_quantile(sqrt(variance), 0.999 * variance, z);
    return mean * pow(1 - ninth + z * sqrt(ninth), 3);
}

/* Fay and Feuer's interval for a weighted sum of rare events. With many it is the normal one. */
struct bounds estimate_bounds(struct estimate estimate)
{
    double variance = estimate.variance + estimate.doubt * estimate.doubt, unit = estimate.unit;

    if (unit == 0 && variance == 0)
        return (struct bounds){estimate_value(estimate), estimate_value(estimate)};

    double low = gamma_quantile(estimate.more, variance, -Z_95);
    double high = gamma_quantile(estimate.more + unit, variance + unit * unit, Z_95);
    return (struct bounds){estimate.sure + (int64_t)low,
                           estimate.sure + (int64_t)ceil(fmin(high, BOUND_MAX))};
}

static double relative_width(struct estimate estimate)
{
    struct bounds bounds = estimate_bounds(estimate);

    return (double)(bounds.high - bounds.low) / fmax((double)estimate_value(estimate), 1);
}

struct estimate estimate_better(struct estimate a, struct estimate b)
{
    return relative_width(b) < relative_width(a) ? b : a;
}

int64_t bounds_shown(struct bounds bounds, int64_t value)
{
    bool is_tight = bounds.high - value <= value && value - bounds.low <= bounds.low;

    return !bounds.high || is_tight ? value : UNKNOWN;
}
