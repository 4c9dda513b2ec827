/*
 * A made-up runtime. It runs fibers on the fake kernel's threads at random, fires the probes that a
 * real one would, and keeps its own figures, which owe nothing to the code under test.
 */
#pragma once

#include "fake_kernel.h"
#include "model/report/metric.h"

#define SCHEDULE_FIBERS_MAX 1024
#define SCHEDULE_GROUPS 5
#define SCHEDULE_FIRST_GROUP 'a'

/* What may happen beyond spawning, running, parking, waking, stealing, exiting and kernel gaps. */
enum feature {
    WITH_MEMORY = 1 << 0,     /* the runtime shows its current fibers, and a list of all */
    WITH_NESTING = 1 << 1,    /* a fiber runs inside another's slice */
    WITH_LATE_NAMES = 1 << 2, /* a spawn does not tell the group */
    WITH_REGROUPING = 1 << 3,
    WITH_REUSED_IDS = 1 << 4,
    WITH_PAUSES = 1 << 5, /* of the collector */
    WITH_PREEMPTED_HITS = 1 << 6,
    WITH_UNHOOKED_SWITCHES = 1 << 7,
    WITH_EARLY_WAKES = 1 << 8,    /* a waker is quicker than the stop of the fiber that it wakes */
    WITH_MISSING_EVENTS = 1 << 9, /* one probe in five does not fire */
};

/* Sums, by enum metric, since the caller last cleared them. A fiber's index is its id less 1. */
struct truth {
    int64_t fibers[SCHEDULE_FIBERS_MAX][METRIC_COUNT];
    int64_t groups[SCHEDULE_GROUPS][METRIC_COUNT];
    int64_t workers[FAKE_THREADS][METRIC_COUNT];
    int64_t totals[METRIC_COUNT];
    int64_t lives_ns[SCHEDULE_FIBERS_MAX];
    int64_t spawns, pauses, pause_ns;
};

extern struct truth truth;

void schedule_start(unsigned seed, unsigned features);
int64_t schedule_random(int64_t limit);

/* Each step passes some time, and then one thread does one thing. */
void schedule_run(int steps);

/* Has every worker tell of itself, as it does when it first looks for work. */
void schedule_announce_workers(void);

/* Runs every fiber to its end, and then every thread exits. */
void schedule_finish(void);
