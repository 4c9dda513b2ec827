/*
 * The guard: a small process that takes probes off a target as soon as their allowance is spent,
 * whether fiberprof is busy, stuck or stopped. It shares our descriptors and no lock. Closing links
 * is all that runs at real-time priority.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "capture/kernel/lease.h"

struct guard_options {
    int alarm; /* the ring buffer by which BPF tells of a spent token bucket */
    int holds; /* see capture/kernel/holds.h; -1 if no process is ever held */
    bool *are_holds_suspended;
};

/* What the leases and options point to must be in shared mappings that exist by now. */
struct guard *guard_start(const struct guard_options *options, struct error *error);

/* Its leases must be gone. Takes NULL. */
void guard_stop(struct guard *guard);

pid_t guard_pid(const struct guard *guard);
struct lease_table *guard_leases(struct guard *guard);
bool guard_is_due(const struct lease *lease);

/* Has the guard look for leases that are due. */
void guard_wake(struct guard *guard);

/* Restarts a guard that was killed. If that fails, the caller closes the leases that are due. */
void guard_keep_alive(struct guard *guard);
