/* The loaded BPF programs and their maps, and the targets in them, each with its own thread. */
#pragma once

#include "base/error.h"
#include "capture/kernel/doorbell.h"
#include "capture/kernel/fiber_table.h"
#include "capture/kernel/guard.h"
#include "capture/kernel/hooks.h"
#include "capture/kernel/probes.h"
#include "capture/kernel/table.h"

struct ledger_options {
    uint32_t targets;  /* how many at once */
    uint32_t runtimes; /* the adapters that may be needed, as bits by enum runtime_id */
    bool probes, samples, holds, descendants;
    bool is_shared; /* by unrelated processes, so that none may fill a table */
    /* Optional. Turns on what a profile or a trace needs, before the programs are loaded. */
    void (*configure)(struct fiberprof_bpf *bpf, void *context);
    void *context;
};

struct ledger;

struct ledger *ledger_open(const struct ledger_options *options, struct error *error);
void ledger_close(struct ledger *ledger);

struct fiberprof_bpf *ledger_bpf(struct ledger *ledger);
uint64_t ledger_misses(const struct ledger *ledger); /* see capture/kernel/misses.h */
int ledger_holds(const struct ledger *ledger);       /* for capture/kernel/holds.h */
struct table *ledger_table(struct ledger *ledger, enum table_id id);
struct fiber_table *ledger_fibers(struct ledger *ledger);
struct doorbell *ledger_doorbell(struct ledger *ledger);
struct guard *ledger_guard(struct ledger *ledger);
struct hooks *ledger_hooks(struct ledger *ledger);
bool ledger_has_multi_links(const struct ledger *ledger);
bool ledger_is_shared(const struct ledger *ledger);

/* Empty sets, for the sites of a target's runtime, its dynamic loader, and our own calibration. */
struct probes ledger_runtime_probes(const struct ledger *ledger, struct target *target, pid_t pid);
struct probes ledger_loader_probes(const struct ledger *ledger, pid_t pid);
struct probes ledger_empty_probes(const struct ledger *ledger, pid_t pid);

/* From now on the process's exec and exit are noticed. The record is shared with BPF. For
 * `bell_fd`, see doorbell_route. */
struct target *ledger_add_target(struct ledger *ledger, pid_t pid, enum hold_policy holds,
                                 int bell_fd, struct error *error);

/* The next fiber with this key starts a new group. */
void ledger_forget_group(struct ledger *ledger, const struct target *target,
                         const struct group_key *key);

/* Its probes must be gone, and its records put back. */
void ledger_remove_target(struct ledger *ledger, struct target *target);

/* See bpf/progs/sweep.h and bpf/progs/census.h. */
void ledger_sweep(struct ledger *ledger, const struct target *target);

/* With `in_turn`, it does nothing and returns false while another such census is under way. It
 * never waits, since the other may be stuck on its target's memory. */
bool ledger_census(struct ledger *ledger, const struct target *target, bool in_turn,
                   struct census *census);
