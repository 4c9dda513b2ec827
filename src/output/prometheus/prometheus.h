/* The counters of many processes, as Prometheus scrapes them. */
#pragma once

#include <stdio.h>

#include "model/aggregate/counters.h"

struct prometheus_target {
    const char *labels; /* those on its every series, from exposition_add_label */
    const char *runtime, *runtime_version;
    const struct counters *counters;
};

void prometheus_write(FILE *out, const struct prometheus_target *targets, size_t count);
