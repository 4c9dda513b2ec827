#include "model/trace/running_stats.h"

#include <math.h>
#include <sys/param.h>

void running_stats_merge(struct running_stats *into, const struct running_stats *other)
{
    if (other->count == 0)
        return;
    into->min = into->count ? MIN(into->min, other->min) : other->min;
    into->max = MAX(into->max, other->max);
    into->count += other->count;
    into->total += other->total;
    into->squares_carry += other->squares_carry +
                           __builtin_add_overflow(into->squares, other->squares, &into->squares);
}

double running_stats_mean(const struct running_stats *stats)
{
    return (double)((long double)stats->total / stats->count);
}

/* With total = whole * count + rest, the squares about `whole` sum to squares - whole * (total +
 * rest). That subtraction is the one that cancels, so it is done in 192-bit integers. */
double running_stats_stddev(const struct running_stats *stats)
{
    uint64_t whole = stats->total / stats->count, rest = stats->total % stats->count;
    unsigned __int128 factor = stats->total + rest;
    unsigned __int128 low = (unsigned __int128)whole * (uint64_t)factor;
    unsigned __int128 high = (unsigned __int128)whole * (uint64_t)(factor >> 64);
    unsigned __int128 spread;
    uint64_t carry = stats->squares_carry - (uint64_t)(high >> 64);

    carry -= __builtin_sub_overflow(stats->squares, low, &spread);
    carry -= __builtin_sub_overflow(spread, high << 64, &spread);

    long double fraction = (long double)rest / stats->count;
    long double variance = (ldexpl(carry, 128) + spread) / stats->count - fraction * fraction;
    return variance > 0 ? (double)sqrtl(variance) : 0;
}
