/*
 * The user-space half of an adapter. Only open() is required. Callers use the functions of
 * runtime.h, which stand in for a hook that is NULL. docs/adding-a-runtime.md is the guide.
 */
#pragma once

#include "base/advice.h"
#include "base/error.h"
#include "bpf/abi/group_key.h"
#include "bpf/abi/phase.h"
#include "bpf/abi/runtimes.h"
#include "runtimes/gc_counters.h"
#include "runtimes/listing.h"
#include "runtimes/scheduler_counters.h"
#include "runtimes/stacks.h"

struct runtime;
struct runtime_options;

/* Each but OPEN_DONE may come with an error that says why. */
enum open_result {
    OPEN_REFUSED = -1, /* the runtime is there, but cannot be observed safely */
    OPEN_DONE,
    OPEN_ABSENT,
    OPEN_STARTING, /* it is there, but cannot be read yet: try again, and try no other adapter */
};

struct adapter {
    const char *name; /* for --runtime */
    enum runtime_id id;
    const struct advice *advice;
    size_t size; /* of the adapter's own state, whose first member is a struct runtime */

    /* Is the runtime linked into this file? Asked of every module, so it must be quick. If not, but
     * there are traces of it, `why` says what is lacking, unless NULL. An adapter without this hook
     * is opened once for the whole process. */
    bool (*is_in)(const struct module *module, struct error *why);

    /* Fills in `runtime`, which comes zeroed but for `adapter`, `process` and `module`. */
    enum open_result (*open)(struct runtime *runtime, const struct runtime_options *options,
                             struct error *error);

    /* Frees what the state points to, except `sites`. Called whatever open() returned. */
    void (*close)(struct runtime *runtime);

    /* Takes in a module that was loaded after open(). A failure changes nothing. If the module can
     * only be sampled, it sets `why_no_sites` and succeeds. */
    int (*add_module)(struct runtime *runtime, const struct module *module, struct error *error);

    /* Called at each wake-up of the run loop, so it must be quick. True if it has changed `config`,
     * which BPF may read while it is being copied. */
    bool (*refresh)(struct runtime *runtime);

    /* Called at each poll. `counters` comes zeroed. The last call may take seconds. */
    void (*read_counters)(struct runtime *runtime, bool is_last,
                          struct scheduler_counters *counters);

    /* Called at each poll, so it may wait 2 ms at most. False if they cannot be read now. */
    bool (*read_gc)(struct runtime *runtime, struct gc_counters *counters);

    /* The name of a group whose key has an address, or NULL. Unless `location` is NULL, it may set
     * that to the "file:line" where the group's code starts. The caller frees both. */
    char *(*name_group)(struct runtime *runtime, const struct group_key *key, char **location);

    /* A worker's whole name, of which the kernel keeps 15 bytes. False if unknown. */
    bool (*name_worker)(struct runtime *runtime, uint64_t thread_pointer, char *out, size_t size);

    /* What a fiber is doing now: PHASE_CPU if it has a worker, a waiting phase, or PHASE_NONE if it
     * has ended. False if that cannot be read. */
    bool (*read_phase)(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase);

    /* Lists every worker and then every fiber, while the target runs. 0, -1 or
     * LISTING_UNAVAILABLE. */
    int (*list)(struct runtime *runtime, struct listing *listing, struct error *error);

    /* Returns the length of the list that BPF scans, or 0. Gives `count` entries from `first` a
     * kind each: any number, equal for fibers that are alike. `kinds` comes zeroed. */
    uint64_t (*survey)(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds);

    /* Replaces the native unwinder, for a runtime that knows its frames better. */
    struct unwind_result (*unwind)(struct runtime *runtime, const struct captured_stack *stack,
                                   uint64_t *addresses, size_t capacity);

    /* Fills up to `capacity` frames for a code address, the innermost of any inlined calls first,
     * and returns how many. 0 leaves the address to the ELF symbols. */
    size_t (*locate)(struct runtime *runtime, uint64_t address, struct code_location *frames,
                     size_t capacity);
};

#define X(name)                                 \
    extern const struct adapter name##_adapter; \
    extern const struct advice name##_advice;
RUNTIMES(X)
#undef X
