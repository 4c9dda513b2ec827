#include "model/trace/tally.h"

#include <math.h>
#include <sys/param.h>

void tally_merge(struct tally *into, const struct tally *other)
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

double tally_mean(const struct tally *tally)
{
    return (double)((long double)tally->total / tally->count);
}

/* With total = whole * count + rest, the squares about `whole` sum to squares - whole * (total +
 * rest). That subtraction is the one that cancels, so it is done in 192-bit integers. */
double tally_stddev(const struct tally *tally)
{
    uint64_t whole = tally->total / tally->count, rest = tally->total % tally->count;
    unsigned __int128 factor = tally->total + rest;
    unsigned __int128 low = (unsigned __int128)whole * (uint64_t)factor;
    unsigned __int128 high = (unsigned __int128)whole * (uint64_t)(factor >> 64);
    unsigned __int128 spread;
    uint64_t carry = tally->squares_carry - (uint64_t)(high >> 64);

    carry -= __builtin_sub_overflow(tally->squares, low, &spread);
    carry -= __builtin_sub_overflow(spread, high << 64, &spread);

    long double fraction = (long double)rest / tally->count;
    long double variance = (ldexpl(carry, 128) + spread) / tally->count - fraction * fraction;
    return variance > 0 ? (double)sqrtl(variance) : 0;
}
