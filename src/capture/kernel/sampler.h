/* Timers on CPUs, which run a BPF program. One on each thread would slow its every switch. */
#pragma once

#include <sched.h>
#include <stdint.h>

#include "base/error.h"

struct sampler;

/* It starts out with no timers. */
struct sampler *sampler_open(int program);
void sampler_close(struct sampler *sampler);

/* Keeps a timer on those CPUs and no others, or with a period of 0 on none. Returns how many timers
 * it had to add, or -1. */
int sampler_run(struct sampler *sampler, int64_t period_ns, const cpu_set_t *cpus,
                struct error *error);

/* Picks a new period near the one asked for if that is due, so that periodic work is not aliased.
 * It then also starts timers on CPUs that have come online. Returns when it is next due. */
int64_t sampler_jitter(struct sampler *sampler);

/* A stopped software-clock event, since virtual machines often have no PMU; -1 with errno set. */
int sampler_open_timer(int cpu, int64_t period_ns);
