#include "model/report/distribution.h"

#include "model/report/metric.h"

void distribution_add(struct distribution *sum, const uint32_t counts[HISTOGRAM_BUCKETS],
                      double weight)
{
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->weights[i] += counts[i] * weight;
}

int64_t distribution_percentile(const struct distribution *distribution, double share)
{
    double total = 0, below = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += distribution->weights[i];
    for (int i = 0; i < HISTOGRAM_BUCKETS && total > 0; i++) {
        below += distribution->weights[i];
        if (below >= total * share)
            return (int64_t)histogram_middle_ns(i);
    }
    return UNKNOWN;
}

int64_t distribution_bucket_start_ns(int bucket)
{
    int shift = bucket < 8 ? 0 : bucket / 8 - 1;

    return (int64_t)(bucket - shift * 8) << (shift + HISTOGRAM_UNIT_LOG2);
}
