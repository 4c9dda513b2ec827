#include "model/report/metric.h"

#include <string.h>

const struct metric_info metric_table[METRIC_COUNT] = {
#define X(identifier, name, kind, scope) {name, kind, scope},
    METRICS(X)
#undef X
};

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
