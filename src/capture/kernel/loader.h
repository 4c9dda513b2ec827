/* The loaded BPF programs, their maps as user space sees them, and what listens to them. */
#pragma once

#include "bpf/abi/worker.h"
#include "capture/kernel/doorbell.h"
#include "capture/kernel/fiber_table.h"
#include "capture/kernel/guard.h"
#include "capture/kernel/hooks.h"
#include "capture/kernel/probes.h"
#include "capture/kernel/table.h"

struct mapping {
    void *address;
    size_t size;
};

/* Links of a target's iterators; 0 if there is none. */
struct scanners {
    int threads, fibers, offcpu;
    pid_t pid;
};

struct loader {
    struct objects objects;
    struct globals *globals;
    struct table tables[TABLES];
    struct fiber_table fibers;
    int holds; /* the map, for capture/kernel/holds.h */
    struct doorbell doorbell;
    struct guard *guard;
    struct hooks hooks;
    VEC(struct mapping) mappings;

    /* For capture/kernel/targets.h. */
    pthread_mutex_t targets_lock; /* over taking and freeing them */
    struct target *targets;
    uint32_t last_target;
    struct scanners scanners[TARGETS_MAX];
    atomic_bool is_turn_taken;
};

/* Loads the object of `runtime`. Others follow, as targets turn out to need them. */
struct loader *loader_open(const struct objects_options *options, enum runtime_id runtime,
                           struct error *error);
void loader_close(struct loader *loader);

/* Is it used by unrelated processes, so that none may fill a table? */
static inline bool loader_is_shared(const struct loader *loader)
{
    return loader->objects.options.bpf.has_unrelated_targets;
}

/* Empty sets: for the sites of a target's runtime, and for ldso_hook or empty_probe. */
struct probes loader_runtime_probes(const struct loader *loader, struct target *target, pid_t pid);
struct probes loader_probes(const struct loader *loader, const char *program, pid_t pid);
