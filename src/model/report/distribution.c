#include "model/report/distribution.h"

void distribution_add(struct distribution *sum, const struct distribution *part, double weight)
{
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->weights[i] += part->weights[i] * weight;
}

double distribution_count(const struct distribution *distribution)
{
    double count = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += distribution->weights[i];
    return count;
}

double distribution_sum_ns(const struct distribution *distribution)
{
    double sum_ns = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum_ns += distribution->weights[i] * (double)histogram_middle_ns(i);
    return sum_ns;
}

int64_t distribution_bucket_start_ns(int bucket)
{
    int shift = bucket < 8 ? 0 : bucket / 8 - 1;

    return (int64_t)(bucket - shift * 8) << (shift + HISTOGRAM_UNIT_LOG2);
}
