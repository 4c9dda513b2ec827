/* Runs the governor on a simulated load, in place of a session and of the kernel's links. */
#pragma once

#include "load.h"
#include "model/aggregate/deltas.h"

/* The default mode begins with the load. */
void simulation_start(const struct load *load, unsigned seed);

/* Runs for an interval, and takes its report. The caller releases both; `deltas` may be NULL. */
void simulation_run(int64_t interval_ns, struct snapshot *report, struct deltas *deltas);

/* Takes the summary, for the caller to release. The load's own figures can still be read. */
void simulation_sum_up(struct snapshot *summary);
void simulation_stop(void);
