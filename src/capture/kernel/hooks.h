/* What all targets share in the kernel: the scheduler's tracepoints, and the CPUs' timers. */
#pragma once

#include "bpf/abi/tables.h"
#include "capture/kernel/lease.h"
#include "capture/kernel/objects.h"
#include "capture/kernel/sampler.h"

#define SCHEDULER_HOOKS 2

/* Nothing can be turned on until a runtime's object is loaded. */
struct hooks {
    const struct objects *objects;
    struct globals *globals;
    struct guard *guard;
    struct target *targets; /* the whole table */

    pthread_mutex_t lock; /* over the scheduler's links and the sampler */
    struct lease *links[SCHEDULER_HOOKS][TARGETS_MAX]; /* each target holds a copy of each */
    struct sampler *sampler;
    int64_t periods_ns[TARGETS_MAX]; /* that each target wants */
    cpu_set_t cpus[TARGETS_MAX];     /* that each target can use; empty while unknown */
};

/* The scheduler is hooked for as long as any target wants it, and a CPU is sampled while a target
 * that can use it wants that. A period of 0 wants no samples. Any thread may call these. */
int hooks_follow_gaps(struct hooks *hooks, struct target *target, bool on, struct error *error);
int hooks_sample(struct hooks *hooks, struct target *target, int64_t period_ns,
                 struct error *error);

/* After a thread scan: takes the CPUs that it found the target's threads able to use. */
void hooks_follow_cpus(struct hooks *hooks, struct target *target);

/* Does the slow part of following gaps beforehand. */
int hooks_prepare_gaps(struct hooks *hooks, struct target *target, struct error *error);

/* The target wants neither any more. */
void hooks_drop_target(struct hooks *hooks, struct target *target);

/* See sampler_jitter. It never waits for another thread. */
int64_t hooks_jitter_samples(struct hooks *hooks);

/* Turns both on and off again, for no process. */
int hooks_try(struct hooks *hooks, struct error *error);
