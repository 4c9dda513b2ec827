#include "model/report/metric.h"

#include <string.h>

metric_set metrics_from(enum metric_source source)
{
    metric_set metrics = 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        metrics |= metric_table[metric].source == source ? METRIC_BIT(metric) : 0;
    return metrics;
}

bool metric_named(const char *name, enum metric *metric)
{
    for (enum metric candidate = 0; candidate < METRIC_COUNT; candidate++) {
        if (strcmp(metric_table[candidate].name, name) == 0) {
            *metric = candidate;
            return true;
        }
    }
    return false;
}
