/* The loaded BPF programs and their maps, and the targets in them, each with its own thread. */
#pragma once

#include "base/error.h"
#include "bpf/abi/worker.h"
#include "capture/kernel/doorbell.h"
#include "capture/kernel/fiber_table.h"
#include "capture/kernel/guard.h"
#include "capture/kernel/hooks.h"
#include "capture/kernel/probes.h"
#include "capture/kernel/table.h"

struct loader_options {
    uint32_t targets;  /* how many at once */
    uint32_t runtimes; /* the adapters that may be needed, as bits by enum runtime_id */
    bool probes, samples, holds, descendants;
    bool is_shared; /* by unrelated processes, so that none may fill a table */
    /* Optional. Turns on what a profile or a trace needs, before the programs are loaded. */
    void (*configure)(struct fiberprof_bpf *bpf, void *context);
    void *context;
};

struct loader;

struct loader *loader_open(const struct loader_options *options, struct error *error);
void loader_close(struct loader *loader);

struct fiberprof_bpf *loader_bpf(struct loader *loader);
uint64_t loader_misses(const struct loader *loader); /* see capture/kernel/misses.h */
int loader_holds(const struct loader *loader);       /* for capture/kernel/holds.h */
struct table *loader_table(struct loader *loader, enum table_id id);
struct fiber_table *loader_fibers(struct loader *loader);
struct doorbell *loader_doorbell(struct loader *loader);
struct guard *loader_guard(struct loader *loader);
struct hooks *loader_hooks(struct loader *loader);
bool loader_has_multi_links(const struct loader *loader);
bool loader_is_shared(const struct loader *loader);

/* Empty sets, for the sites of a target's runtime, its dynamic loader, and our own calibration. */
struct probes loader_runtime_probes(const struct loader *loader, struct target *target, pid_t pid);
struct probes loader_ldso_probes(const struct loader *loader, pid_t pid);
struct probes loader_empty_probes(const struct loader *loader, pid_t pid);

/* From now on the process's exec and exit are noticed. The record is shared with BPF. For
 * `bell_fd`, see doorbell_route. */
struct target *loader_add_target(struct loader *loader, pid_t pid, enum hold_policy holds,
                                 int bell_fd, struct error *error);

/* The next fiber with this key starts a new group. */
void loader_forget_group(struct loader *loader, const struct target *target,
                         const struct group_key *key);

/* Its probes must be gone, and its records put back. */
void loader_remove_target(struct loader *loader, struct target *target);

/* See bpf/progs/thread_scan.bpf.c and bpf/progs/fiber_scan.bpf.c. */
void loader_scan_threads(struct loader *loader, const struct target *target);

/* With `in_turn`, it does nothing and returns false while another such fiber scan is under way. It
 * never waits, since the other may be stuck on its target's memory. */
bool loader_scan_fibers(struct loader *loader, const struct target *target, bool in_turn,
                        struct fiber_scan *fiber_scan);
