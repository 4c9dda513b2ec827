/* How durations are spread over the buckets of bpf/abi/histogram.h. */
#pragma once

#include <stdint.h>

#include "bpf/abi/histogram.h"

/* Weights are fractions, because a slice that a burst saw is scaled up. */
struct distribution {
    double weights[HISTOGRAM_BUCKETS];
};

void distribution_add(struct distribution *sum, const uint32_t counts[HISTOGRAM_BUCKETS],
                      double weight);

/* The least duration that `share` of the weight does not exceed; UNKNOWN if it is empty. */
int64_t distribution_percentile(const struct distribution *distribution, double share);

/* The least duration in a bucket, which may be the one after the last. */
int64_t distribution_bucket_start_ns(int bucket);
