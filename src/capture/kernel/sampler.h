/* A timer on each CPU that runs a BPF program. One on each thread would slow its every switch. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct sampler;

/* The timers start out stopped. */
struct sampler *sampler_open(int program, struct error *error);
void sampler_close(struct sampler *sampler);

/* A period of 0 stops the timers. */
void sampler_run(struct sampler *sampler, int64_t period_ns);

/* Picks a new period near the one asked for if that is due, so that periodic work is not aliased.
 * It then also starts timers on CPUs that have come online. Returns when it is next due. */
int64_t sampler_jitter(struct sampler *sampler);

/* A stopped software-clock event, since virtual machines often have no PMU; -1 with errno set. */
int sampler_open_timer(int cpu, int64_t period_ns);
