/*
 * Stands in for the governor: it opens windows on a schedule and polls the reader. The checks hold
 * the latest report against the schedule's own figures.
 */
#pragma once

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#undef fail
#include "capture/collect/reader.h"
#include "schedule.h"

#define M(name) METRIC_BIT(METRIC_##name)
#define GAPS (M(BLOCKED) | M(PREEMPTED) | M(THROTTLED))
#define PARKS                                                                                  \
    (M(PARKED_IO) | M(PARKED_TIMER) | M(PARKED_LOCK) | M(PARKED_CHANNEL) | M(PARKED_SYSCALL) | \
     M(PARKED_GC) | M(PARKED_OTHER))
#define ON_WORKER (M(CPU) | GAPS | M(SCHEDULER) | M(IDLE))
#define TIMES (ON_WORKER | PARKS | M(QUEUED))
#define COUNTS (M(SLICES) | M(GAPS) | M(PREEMPTIONS) | M(STEALS) | M(MIGRATIONS))
#define MAXIMA (M(SLICE_MAX) | M(GAP_MAX))

#define EXPECT(condition, format, ...)                                                       \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            print_error("seed %u, poll %d: " format "\n", run.seed, run.polls, __VA_ARGS__); \
            _fail(__FILE__, __LINE__);                                                       \
        }                                                                                    \
    } while (0)

/* What the governor would keep. */
extern struct run {
    unsigned seed;
    int polls;
    struct target *target;
    struct adapter adapter;
    struct runtime runtime;
    struct aggregator *aggregator;
    struct reader *reader;
    struct sources sources;
    struct snapshot report;
} run;

void run_open_window(enum probing probing);
void run_close_window(void);
void run_start(unsigned seed, unsigned features, struct fake_sizes sizes);

/* Takes a report, and checks what must hold of any. */
void run_report(enum period period);

/* Ends an interval. BPF goes on for `late_steps` before the reader gets to the records. */
void run_poll_after(int late_steps);

void run_poll(void);

/* Runs to the end, and takes the summary. Nothing may be left open. */
void run_finish(void);

/* Returns how many records and fibers are still taken. */
size_t run_stop(void);

int64_t sum_of(const struct row *row, metric_set metrics);
const struct row *find_row(const struct rows *rows, uint64_t id, const char *name);
void check_totals(metric_set metrics);
void check_groups(metric_set metrics);
void check_workers(metric_set metrics);
void check_fibers(metric_set metrics);
void check_all(metric_set metrics);
void check_clean(void);
