/* Count, total, extremes and spread of whole numbers. The sums are exact, so neither the order of
 * the values nor their size beside their spread changes the result. */
#pragma once

#include <stdint.h>

/* A zeroed tally is empty. */
struct tally {
    unsigned __int128 total, squares;
    uint64_t squares_carry; /* the bits of `squares` from 128 up */
    uint64_t count, min, max;
};

static inline void tally_add(struct tally *tally, uint64_t value)
{
    unsigned __int128 square = (unsigned __int128)value * value;

    if (tally->count++ == 0)
        tally->min = value;
    tally->min = value < tally->min ? value : tally->min;
    tally->max = value > tally->max ? value : tally->max;
    tally->total += value;
    tally->squares_carry += __builtin_add_overflow(tally->squares, square, &tally->squares);
}

void tally_merge(struct tally *into, const struct tally *other);

/* Of a tally that is not empty. The deviation is the population's: it divides by the count. */
double tally_mean(const struct tally *tally);
double tally_stddev(const struct tally *tally);
