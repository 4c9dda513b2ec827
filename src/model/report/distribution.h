/* How durations are spread over the buckets of bpf/abi/histogram.h. */
#pragma once

#include <stdint.h>

#include "bpf/abi/histogram.h"

/* How far a duration can be from the middle of its bucket, as a share of that. */
#define HISTOGRAM_ERROR 0.06

/* Weights are fractions, because a slice that a burst saw is scaled up. */
struct distribution {
    double weights[HISTOGRAM_BUCKETS];
};

void distribution_add(struct distribution *sum, const struct distribution *part, double weight);
double distribution_count(const struct distribution *distribution);
double distribution_sum_ns(const struct distribution *distribution);

/* The least duration in a bucket, which may be the one after the last. */
int64_t distribution_bucket_start_ns(int bucket);
