/* What the rules for findings read beyond a report's rows: all groups, and further counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/advice.h"
#include "base/memory.h"
#include "bpf/abi/finding_inputs.h"
#include "model/report/metric.h"

/* Bursts must see this many ends of a group's slices to tell how they tend to end. */
#define BURST_STOPS_MIN 50

/* A group or a worker. Its strings are untrusted, and its own. */
struct subject {
    uint64_t id;
    char *name, *location;        /* NULL if it has none */
    int64_t values[METRIC_COUNT]; /* the best estimates, however loose */
    struct bounds bounds[METRIC_COUNT];
    double timed_waits, timed_waits_ns; /* those that samples or the runtime have timed */
    int64_t inputs[INPUT_COUNT];
    int64_t fibers_gained; /* since the run began */
};

enum competitor_kind {
    COMPETITOR_OTHER,
    COMPETITOR_TARGET,
    COMPETITOR_FIBERPROF,
};

/* A process that had a CPU while a worker waited for it. */
struct competitor {
    uint32_t key; /* tells processes apart, also those that have no pid */
    pid_t pid;    /* 0 if it is outside our namespace */
    char name[16];
    enum competitor_kind kind;
    int64_t taken_ns;
};

/* The competitors that took the most CPU time. */
#define COMPETITORS_MAX 32
struct competitors {
    struct competitor items[COMPETITORS_MAX];
    size_t count;
};

void competitors_add(struct competitors *competitors, const struct competitor *competitor);

/* The number of live fibers over time, from the oldest point on. Only differences are reliable. */
#define FIBER_COUNTS_MAX 32
struct fiber_counts {
    struct fiber_count {
        int64_t at_ns, fibers;
    } points[FIBER_COUNTS_MAX];
    size_t count;
    int64_t spacing_ns;
};

enum fiber_count_span {
    FIBER_COUNTS_RECENT, /* drops its oldest point when it is full */
    FIBER_COUNTS_RUN,    /* drops every other */
    FIBER_COUNT_SPANS,
};

void fiber_counts_add(struct fiber_counts *counts, enum fiber_count_span span,
                      struct fiber_count point);

struct finding_inputs {
    const struct advice *advice; /* NULL if no runtime was found */
    unsigned abilities;          /* the runtime's */
    metric_set known;            /* the metrics that the period measured for groups */
    struct subject totals;
    VEC(struct subject) groups, workers;
    int64_t slowed_ns; /* see struct poll_period */
    struct competitors competitors;
    struct fiber_counts fiber_counts[FIBER_COUNT_SPANS];
};

void finding_inputs_release(struct finding_inputs *inputs);
