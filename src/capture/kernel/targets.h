/* Entering processes in the table of targets, and scanning their threads and fibers. */
#pragma once

#include "capture/kernel/loader.h"

/* From now on the process's exec and exit are noticed. The record is shared with BPF. For
 * `bell_fd`, see doorbell_route. */
struct target *loader_add_target(struct loader *loader, pid_t pid, enum hold_policy holds,
                                 int bell_fd, struct error *error);

/* Loads the runtime's programs if need be. Call it before the target's record names the runtime. */
int loader_set_runtime(struct loader *loader, const struct target *target, pid_t pid,
                       enum runtime_id runtime, struct error *error);

/* The next fiber with this key starts a new group. */
void loader_forget_group(struct loader *loader, const struct target *target,
                         const struct group_key *key);

/* The target's probes must be gone, and its records put back. */
void loader_remove_target(struct loader *loader, struct target *target);

/* Each runs the program of that name in bpf/progs/. */
void loader_scan_threads(struct loader *loader, const struct target *target);
void loader_scan_offcpu(struct loader *loader, struct target *target, int64_t weight_ns);

/* Does nothing and returns false while its program is still loading, or with `in_turn` while
 * another such scan is under way. It never waits: that one may be stuck on its target's memory. */
bool loader_scan_fibers(struct loader *loader, const struct target *target, bool in_turn,
                        struct fiber_scan *fiber_scan);

/* BPF reads the end as soon as it sees that probing is off. */
static inline void target_end_probing(struct target *target, int64_t end_ns)
{
    target->window.end_ns = end_ns;
    __atomic_store_n(&target->window.probing, PROBING_OFF, __ATOMIC_SEQ_CST);
}
