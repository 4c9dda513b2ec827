#include "model/report/finding.h"

#include <string.h>

const struct finding_info finding_table[FINDING_KINDS] = {
    [FINDING_LONG_SLICE] = {"long_slice", THRESHOLD_TIME, 10e6},
    [FINDING_BLOCKING_IN_FIBER] = {"blocking_in_fiber", THRESHOLD_TIME, 50e6},
    [FINDING_CPU_THROTTLED] = {"cpu_throttled", THRESHOLD_SHARE, 0.05},
    [FINDING_CPU_CONTENTION] = {"cpu_contention", THRESHOLD_SHARE, 0.2},
    [FINDING_QUEUE_DELAY] = {"queue_delay", THRESHOLD_TIME, 10e6},
    [FINDING_TINY_SLICES] = {"tiny_slices", THRESHOLD_TIME, 2e3},
    [FINDING_IMBALANCE] = {"imbalance", THRESHOLD_SHARE, 0.6},
    [FINDING_PARK_CHURN] = {"park_churn", THRESHOLD_RATE, 2000},
    [FINDING_GC_PAUSES] = {"gc_pauses", THRESHOLD_TIME, 10e6},
    [FINDING_FIBER_GROWTH] = {"fiber_growth", THRESHOLD_COUNT, 500},
};

double finding_threshold(const struct thresholds *given, const struct advice *advice,
                         enum finding_kind kind)
{
    if (given->values[kind] > 0)
        return given->values[kind];
    if (kind == FINDING_LONG_SLICE && advice && advice->long_slice_ns)
        return (double)advice->long_slice_ns;
    return finding_table[kind].threshold;
}

double finding_evidence(const struct finding *finding, const char *name)
{
    for (size_t i = 0; i < EVIDENCE_MAX && finding->evidence[i].name; i++) {
        if (strcmp(finding->evidence[i].name, name) == 0)
            return finding->evidence[i].value;
    }
    return UNKNOWN;
}
