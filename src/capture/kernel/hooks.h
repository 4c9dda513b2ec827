/* What all of a BPF loader's targets share in the kernel: its tracepoints, and a timer on each CPU.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/abi/tables.h"
#include "capture/kernel/lease.h"

struct fiberprof_bpf;
struct hooks;

/* Hooks fork, exec, exit and the tick, until `bpf` is destroyed. `targets` is its whole table. */
struct hooks *hooks_open(struct fiberprof_bpf *bpf, struct guard *guard, struct target *targets,
                         uint32_t target_capacity, struct error *error);
void hooks_close(struct hooks *hooks);

/* The scheduler is hooked, and each CPU is sampled, for as long as any target wants it. A period of
 * 0 wants no samples. Any thread may call these. */
int hooks_follow_gaps(struct hooks *hooks, struct target *target, bool on, struct error *error);
int hooks_sample(struct hooks *hooks, struct target *target, int64_t period_ns,
                 struct error *error);

/* Does the slow part of following gaps beforehand. */
int hooks_prepare_gaps(struct hooks *hooks, struct target *target, struct error *error);

/* The target wants neither any more. */
void hooks_drop_target(struct hooks *hooks, struct target *target);

/* See sampler_jitter. It never waits for another thread. */
int64_t hooks_jitter_samples(struct hooks *hooks);

/* Turns both on and off again, for no process. */
int hooks_try(struct hooks *hooks, struct error *error);
