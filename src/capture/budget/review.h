/* A few times a second: what does the target use, and what does the budget then allow? */
#pragma once

#include "base/clock.h"
#include "capture/budget/governor.h"

#define REVIEW_EVERY_NS (250 * NS_PER_MS)

/* Also sets the time of the next one. */
void review_run(struct governor *governor, int64_t time_ns);

/* Gives the budget the target's use of CPU time, and its quota. */
void review_budget(struct governor *governor, double cores);

/* The least CPU time, in cores, that the budget is a share of. */
double review_least_cores(const struct target *target);

/* The period that the options ask for, or a longer one if a sample's price requires it. */
int64_t review_sample_period_ns(const struct governor_options *options, int64_t price_ns);

/* A daemon has many nearly idle targets, and its own cost is mostly that of visiting them. */
bool review_finds_nearly_idle(const struct governor *governor);
