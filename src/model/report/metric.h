/* Every figure in a report, declared once for all formats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum metric_kind {
    KIND_TIME,       /* nanoseconds that add up */
    KIND_COUNT,      /* events that add up */
    KIND_MAXIMUM,    /* nanoseconds */
    KIND_PERCENTILE, /* nanoseconds */
    KIND_LEVEL,      /* a count at the end of the period */
};

/* The rows that carry a metric. */
enum metric_scope {
    IN_GROUP = 1 << 0, /* and in the totals */
    IN_FIBER = 1 << 1,
    IN_WORKER = 1 << 2,
    IN_ALL = IN_GROUP | IN_FIBER | IN_WORKER,
};

/* X(identifier, name, kind, scope). In JSON, a name with a dot is a member of a nested object. */
#define METRICS(X)                                                        \
    X(FIBERS, "fibers", KIND_COUNT, IN_GROUP)                             \
    X(RUN, "run_ns", KIND_TIME, IN_ALL)                                   \
    X(CPU, "cpu_ns", KIND_TIME, IN_ALL)                                   \
    X(OFFCPU, "offcpu_ns", KIND_TIME, IN_ALL)                             \
    X(BLOCKED, "blocked_ns", KIND_TIME, IN_ALL)                           \
    X(PREEMPTED, "preempted_ns", KIND_TIME, IN_ALL)                       \
    X(THROTTLED, "throttled_ns", KIND_TIME, IN_ALL)                       \
    X(GAPS, "gaps", KIND_COUNT, IN_ALL)                                   \
    X(GAP_MAX, "gap_max_ns", KIND_MAXIMUM, IN_ALL)                        \
    X(SLICES, "slices", KIND_COUNT, IN_ALL)                               \
    X(SLICE_P50, "slice_p50_ns", KIND_PERCENTILE, IN_GROUP | IN_WORKER)   \
    X(SLICE_P99, "slice_p99_ns", KIND_PERCENTILE, IN_GROUP | IN_WORKER)   \
    X(SLICE_MAX, "slice_max_ns", KIND_MAXIMUM, IN_ALL)                    \
    X(QUEUED, "queued_ns", KIND_TIME, IN_ALL)                             \
    X(QUEUED_P99, "queued_p99_ns", KIND_PERCENTILE, IN_GROUP | IN_WORKER) \
    X(PARKED, "parked_ns", KIND_TIME, IN_ALL)                             \
    X(PARKED_IO, "parked_by.io", KIND_TIME, IN_ALL)                       \
    X(PARKED_TIMER, "parked_by.timer", KIND_TIME, IN_ALL)                 \
    X(PARKED_LOCK, "parked_by.lock", KIND_TIME, IN_ALL)                   \
    X(PARKED_CHANNEL, "parked_by.channel", KIND_TIME, IN_ALL)             \
    X(PARKED_SYSCALL, "parked_by.syscall", KIND_TIME, IN_ALL)             \
    X(PARKED_GC, "parked_by.gc", KIND_TIME, IN_ALL)                       \
    X(PARKED_OTHER, "parked_by.other", KIND_TIME, IN_ALL)                 \
    X(PREEMPTIONS, "preemptions", KIND_COUNT, IN_ALL)                     \
    X(STEALS, "steals", KIND_COUNT, IN_ALL)                               \
    X(MIGRATIONS, "migrations", KIND_COUNT, IN_ALL)                       \
    X(SCHEDULER, "scheduler_ns", KIND_TIME, IN_WORKER)                    \
    X(IDLE, "idle_ns", KIND_TIME, IN_WORKER)                              \
    X(PARKS, "parks", KIND_COUNT, IN_WORKER)                              \
    X(IO_POLLS, "io_polls", KIND_COUNT, IN_WORKER)                        \
    X(EXTERNAL_POLLS, "external_polls", KIND_COUNT, IN_WORKER)            \
    X(HANDOFFS, "handoffs", KIND_COUNT, IN_WORKER)                        \
    X(QUEUE_LEN, "queue_len", KIND_LEVEL, IN_WORKER)

enum metric {
#define X(identifier, name, kind, scope) METRIC_##identifier,
    METRICS(X)
#undef X
    METRIC_COUNT
};

struct metric_info {
    const char *name;
    enum metric_kind kind;
    unsigned scope;
};

extern const struct metric_info metric_table[METRIC_COUNT];

/* A value that could not be measured: null in a report. */
#define UNKNOWN INT64_C(-1)

/* A set of metrics. */
typedef uint64_t metric_set;
#define METRIC_BIT(metric) ((metric_set)1 << (metric))

/* False if no metric has that name. */
bool metric_named(const char *name, enum metric *metric);
