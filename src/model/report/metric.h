/*
 * Every figure in a report's rows, declared once. JSON, CSV, --sort and Prometheus follow from this
 * table, and so do each figure's value, when it is null, and when it is marked as an estimate.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/histogram.h"
#include "bpf/abi/worker.h"
#include "runtimes/abilities.h"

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
    IN_SHARED = IN_GROUP | IN_WORKER, /* rows that many fibers add to, which have histograms */
    IN_ALL = IN_GROUP | IN_FIBER | IN_WORKER,
};

/* What measures a metric outside exact mode, where probes and the scheduler hook measure all. */
enum metric_source {
    FROM_POLL,          /* it is read or counted at each poll, in every mode */
    FROM_SAMPLES,       /* timer samples */
    FROM_QUEUE_SAMPLES, /* the run queues, as samples and off-CPU scans find them */
    FROM_GAP_HOOK,      /* the hook on context switches, always or in windows */
    FROM_BURSTS,        /* bursts of probes */
    FROM_SLICE_SHARES,  /* its share of the slices in bursts, times the estimate of all slices */
    FROM_STEAL_PROBES,  /* these stay on between bursts while the budget allows */
    FROM_FIBER_SCANS,   /* random picks from the runtime's list of fibers */
};

/* Where BPF keeps a metric's raw value. */
enum metric_store {
    STORE_NONE, /* user space derives it */
    STORE_PHASE_CLOCK,
    STORE_COUNTER,
    STORE_WORKER_COUNTER,
    STORE_HISTOGRAM,
};

struct metric_info {
    const char *name; /* in JSON, a name with a dot is a member of a nested object */
    enum metric_kind kind;
    unsigned scope;
    enum metric_source source;
    enum metric_store store;
    unsigned index;       /* within the store */
    enum counter per;     /* FROM_SLICE_SHARES: value = slices * counter `index` / counter `per` */
    enum counter sampled; /* the first of two counters that samples keep for it, or 0 */
    double quantile;
    unsigned needs; /* the runtime's abilities without which no probe shows it */
};

/* SHARE is for a count of some slices, and COUNTER for any other. A WORKER_EVENT needs the ability
 * of the same name. */
#define DERIVED .store = STORE_NONE
#define CLOCK(phase) .store = STORE_PHASE_CLOCK, .index = PHASE_##phase
#define WAIT(phase) CLOCK(phase), .needs = SHOWS_READY
#define COUNTER(name) .store = STORE_COUNTER, .index = COUNT_##name
#define SHARE(name, whole) COUNTER(name), .per = COUNT_##whole
#define SAMPLED(name) .sampled = COUNT_##name
#define WORKER_EVENT(name) \
    .store = STORE_WORKER_COUNTER, .index = WORKER_##name, .needs = SHOWS_##name
#define QUANTILE(kind, q) .store = STORE_HISTOGRAM, .index = HISTOGRAM_##kind, .quantile = (q)

/* X(identifier, the members of struct metric_info), in the order of a report's fields. */
// clang-format off
#define METRICS(X) \
    X(FIBERS, "fibers", KIND_COUNT, IN_GROUP, FROM_POLL, DERIVED) \
    X(RUN, "run_ns", KIND_TIME, IN_ALL, FROM_SAMPLES, DERIVED) \
    X(CPU, "cpu_ns", KIND_TIME, IN_ALL, FROM_SAMPLES, CLOCK(CPU), SAMPLED(CPU_NS)) \
    X(OFFCPU, "offcpu_ns", KIND_TIME, IN_ALL, FROM_GAP_HOOK, DERIVED) \
    X(BLOCKED, "blocked_ns", KIND_TIME, IN_ALL, FROM_GAP_HOOK, CLOCK(BLOCKED), SAMPLED(BLOCKED_NS)) \
    X(PREEMPTED, "preempted_ns", KIND_TIME, IN_ALL, FROM_GAP_HOOK, CLOCK(PREEMPTED)) \
    X(THROTTLED, "throttled_ns", KIND_TIME, IN_ALL, FROM_GAP_HOOK, CLOCK(THROTTLED)) \
    X(GAPS, "gaps", KIND_COUNT, IN_ALL, FROM_GAP_HOOK, COUNTER(GAPS)) \
    X(GAP_MAX, "gap_max_ns", KIND_MAXIMUM, IN_ALL, FROM_GAP_HOOK, DERIVED) \
    X(SLICES, "slices", KIND_COUNT, IN_ALL, FROM_BURSTS, COUNTER(SLICES), SAMPLED(SAMPLED_SLICES)) \
    X(SLICE_P50, "slice_p50_ns", KIND_PERCENTILE, IN_SHARED, FROM_BURSTS, \
      QUANTILE(SLICE, 0.5)) \
    X(SLICE_P99, "slice_p99_ns", KIND_PERCENTILE, IN_SHARED, FROM_BURSTS, \
      QUANTILE(SLICE, 0.99)) \
    X(SLICE_MAX, "slice_max_ns", KIND_MAXIMUM, IN_ALL, FROM_SAMPLES, DERIVED) \
    X(QUEUED, "queued_ns", KIND_TIME, IN_ALL, FROM_QUEUE_SAMPLES, WAIT(QUEUED), SAMPLED(QUEUED_NS)) \
    X(QUEUED_P99, "queued_p99_ns", KIND_PERCENTILE, IN_SHARED, FROM_QUEUE_SAMPLES, \
      QUANTILE(QUEUED, 0.99), .needs = SHOWS_READY) \
    X(PARKED, "parked_ns", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, DERIVED, .needs = SHOWS_READY) \
    X(PARKED_IO, "parked_by.io", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(IO)) \
    X(PARKED_TIMER, "parked_by.timer", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(TIMER)) \
    X(PARKED_LOCK, "parked_by.lock", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(LOCK)) \
    X(PARKED_CHANNEL, "parked_by.channel", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(CHANNEL)) \
    X(PARKED_SYSCALL, "parked_by.syscall", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(SYSCALL), \
      SAMPLED(SYSCALL_NS)) \
    X(PARKED_GC, "parked_by.gc", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(GC)) \
    X(PARKED_OTHER, "parked_by.other", KIND_TIME, IN_ALL, FROM_FIBER_SCANS, WAIT(OTHER)) \
    X(PREEMPTIONS, "preemptions", KIND_COUNT, IN_ALL, FROM_SLICE_SHARES, SHARE(PREEMPTIONS, SLICES)) \
    X(STEALS, "steals", KIND_COUNT, IN_ALL, FROM_STEAL_PROBES, COUNTER(STEALS), \
      .needs = SHOWS_STEALS) \
    X(MIGRATIONS, "migrations", KIND_COUNT, IN_ALL, FROM_SLICE_SHARES, SHARE(MIGRATIONS, RETURNS)) \
    X(DELAY_CAUSED, "delay_caused_ns", KIND_TIME, IN_GROUP | IN_FIBER, FROM_QUEUE_SAMPLES, \
      DERIVED, SAMPLED(DELAY_NS)) \
    X(SCHEDULER, "scheduler_ns", KIND_TIME, IN_WORKER, FROM_SAMPLES, CLOCK(SCHEDULER)) \
    X(IDLE, "idle_ns", KIND_TIME, IN_WORKER, FROM_GAP_HOOK, CLOCK(IDLE)) \
    X(PARKS, "parks", KIND_COUNT, IN_WORKER, FROM_BURSTS, WORKER_EVENT(PARKS)) \
    X(IO_POLLS, "io_polls", KIND_COUNT, IN_WORKER, FROM_BURSTS, WORKER_EVENT(IO_POLLS)) \
    X(EXTERNAL_POLLS, "external_polls", KIND_COUNT, IN_WORKER, FROM_BURSTS, \
      WORKER_EVENT(EXTERNAL_POLLS)) \
    X(HANDOFFS, "handoffs", KIND_COUNT, IN_WORKER, FROM_BURSTS, WORKER_EVENT(HANDOFFS)) \
    X(QUEUE_LEN, "queue_len", KIND_LEVEL, IN_WORKER, FROM_POLL, DERIVED)
// clang-format on

enum metric {
#define X(identifier, ...) METRIC_##identifier,
    METRICS(X)
#undef X
    METRIC_COUNT
};

/* In the header, so that the compiler can fold a loop over it that runs for every fiber. */
static const struct metric_info metric_table[METRIC_COUNT] = {
#define X(identifier, ...) {__VA_ARGS__},
    METRICS(X)
#undef X
};

#undef DERIVED
#undef CLOCK
#undef WAIT
#undef COUNTER
#undef SHARE
#undef SAMPLED
#undef WORKER_EVENT
#undef QUANTILE

/* Unrolled, for the code that runs for every fiber at every poll. */
#define each_metric(metric) \
    _Pragma("GCC unroll 64") for (enum metric metric = 0; metric < METRIC_COUNT; metric++)

/* A value that could not be measured: null in a report. */
#define UNKNOWN INT64_C(-1)

/* The 95% interval of an estimate. Both are 0 where there is none. */
struct bounds {
    int64_t low, high;
};

typedef uint64_t metric_set;
#define METRIC_BIT(metric) ((metric_set)1 << (metric))

metric_set metrics_from(enum metric_source source);

/* A fiber that sleeps in a system call keeps its thread, so the gap hook times that wait too. */
static inline bool metric_is_timed_by_gap_hook(enum metric metric)
{
    const struct metric_info *info = &metric_table[metric];

    return info->store != STORE_NONE &&
           (info->source == FROM_GAP_HOOK ||
            (info->store == STORE_PHASE_CLOCK && info->index == PHASE_SYSCALL));
}

/* False if no metric has that name. */
bool metric_named(const char *name, enum metric *metric);
