/* What findings are drawn from, beyond a report's rows: all groups, and what no metric holds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/advice.h"
#include "base/memory.h"
#include "bpf/abi/clues.h"
#include "model/report/metric.h"

/* Fewer stops in bursts say nothing of how a group's slices end. */
#define CLUES_BURST_STOPS_MIN 50

/* A group or a worker. Its strings are untrusted, and its own. */
struct suspect {
    uint64_t id;
    char *name, *location; /* NULL if it has none */
    int64_t values[METRIC_COUNT];
    int64_t clues[CLUES];
    int64_t fibers_gained; /* since the run began */
};

enum rival_kind {
    RIVAL_OTHER,
    RIVAL_TARGET,
    RIVAL_FIBERPROF,
};

/* A process that had a CPU while a worker waited for it. */
struct rival {
    uint32_t key; /* tells processes apart, also those that have no pid */
    pid_t pid;    /* 0 if it is outside our namespace */
    char name[16];
    enum rival_kind kind;
    int64_t taken_ns;
};

/* Those that took most. */
#define RIVALS_MAX 32
struct rivals {
    struct rival items[RIVALS_MAX];
    size_t count;
};

void rivals_add(struct rivals *rivals, const struct rival *rival);

/* The number of live fibers over time, from the oldest point on. Only differences are reliable. */
#define HEADCOUNTS_MAX 32
struct headcounts {
    struct headcount {
        int64_t at_ns, fibers;
    } points[HEADCOUNTS_MAX];
    size_t count;
    int64_t spacing_ns;
};

enum headcount_span {
    HEADCOUNTS_RECENT, /* drops its oldest point when it is full */
    HEADCOUNTS_RUN,    /* drops every other */
    HEADCOUNT_SPANS,
};

void headcounts_add(struct headcounts *counts, enum headcount_span span, struct headcount point);

struct clues {
    const struct advice *advice; /* NULL if no runtime was found */
    unsigned abilities;          /* the runtime's */
    metric_set known;            /* the metrics that the period measured for groups */
    VEC(struct suspect) groups, workers;
    int64_t slowed_ns; /* see struct stretch */
    struct rivals rivals;
    struct headcounts headcounts[HEADCOUNT_SPANS];
};

void clues_release(struct clues *clues);
