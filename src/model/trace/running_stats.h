/* Count, total, extremes and spread of whole numbers. The sums are exact, so neither the order of
 * the values nor their size beside their spread changes the result. */
#pragma once

#include <stdint.h>

/* Zeroed, it is empty. */
struct running_stats {
    unsigned __int128 total, squares;
    uint64_t squares_carry; /* the bits of `squares` from 128 up */
    uint64_t count, min, max;
};

static inline void running_stats_add(struct running_stats *stats, uint64_t value)
{
    unsigned __int128 square = (unsigned __int128)value * value;

    if (stats->count++ == 0)
        stats->min = value;
    stats->min = value < stats->min ? value : stats->min;
    stats->max = value > stats->max ? value : stats->max;
    stats->total += value;
    stats->squares_carry += __builtin_add_overflow(stats->squares, square, &stats->squares);
}

void running_stats_merge(struct running_stats *into, const struct running_stats *other);

/* These need a count above 0. The deviation is the population's: it divides by the count. */
double running_stats_mean(const struct running_stats *stats);
double running_stats_stddev(const struct running_stats *stats);
