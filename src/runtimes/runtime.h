/* The user-space half of an adapter: it recognises a runtime, finds its sites, names its fibers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/advice.h"
#include "base/error.h"
#include "base/memory.h"
#include "bpf/group_key.h"
#include "bpf/phase.h"
#include "bpf/runtimes/table.h"
#include "runtimes/listing.h"
#include "target/process.h"
#include "target/unwind.h"

/* What a runtime shows, beyond the start and end of slices. What it does not show is null. */
enum ability {
    /* Through probes. */
    SHOWS_READY = 1 << 0, /* the end of a park, so queued and parked time can be told apart */
    SHOWS_STEALS = 1 << 1,
    SHOWS_PARKS = 1 << 2,
    SHOWS_IO_POLLS = 1 << 3,
    SHOWS_EXTERNAL_POLLS = 1 << 4,
    SHOWS_HANDOFFS = 1 << 5,
    /* In its memory. */
    SHOWS_CURRENT_FIBER = 1 << 6,
    SHOWS_FIBER_LIST = 1 << 7,
    SHOWS_WORKER_COUNTS = 1 << 8, /* each worker's slices and steals */
    /* Of its garbage collector, through rare probes. */
    SHOWS_GC_CYCLES = 1 << 16,
    SHOWS_GC_PAUSES = 1 << 17,
    SHOWS_GC_MARK = 1 << 18,
    SHOWS_GC_SWEEP = 1 << 19,
    SHOWS_GC = SHOWS_GC_CYCLES | SHOWS_GC_PAUSES | SHOWS_GC_MARK | SHOWS_GC_SWEEP,
    SHOWS_ALLOCATIONS = 1 << 20, /* only if they were asked for */
};

struct probe_site {
    const struct module *module;
    uint64_t offset;           /* in the module's file */
    uint64_t semaphore_offset; /* likewise; 0 if there is none */
    uint32_t cookie;           /* for the adapter's BPF half */
    bool is_rare;              /* not part of every switch, so worth keeping between bursts */
    bool is_gc;                /* a rare one that belongs to the collector, not to stealing */
    bool is_stepped;           /* the kernel cannot emulate the instruction, so a hit costs more */
};

struct runtime_options {
    const char *name;      /* NULL: whichever is found */
    const char *label_key; /* group by this label; NULL: by name */
    /* For what only a trace has a use for, and that needs further probes. */
    bool is_traced, wants_allocations;
};

/* A place in the target's code. The strings last as long as the runtime. */
struct code_location {
    const char *function;
    const char *file; /* NULL if unknown */
    int line;
};

/* What was captured of a stack. Each part has an ip of 0 if it is absent. */
struct captured_stack {
    struct unwinder *unwinder; /* for native code */
    struct unwind_input thread;
    struct unwind_input resting; /* the fiber's own, if it has no thread or that is on another */
};

/* An adapter makes this the first member of its own state. */
struct runtime {
    const struct adapter *adapter;
    struct process *process;
    char version[32]; /* "" if unknown */
    unsigned abilities;
    VEC(struct probe_site) sites;
    struct error why_no_sites; /* if there are none: it can then only be sampled */
    union runtime_config config;
};

struct adapter {
    const char *name;
    enum runtime_id id;
    bool has_labels;
    const struct advice *advice;

    /* Optional, for an adapter whose open() is slow: would that find its runtime? */
    bool (*is_in)(const struct process *process);

    /* 0 with *out NULL: not this runtime, or not yet; `error` may then say what is lacking.
     * -1: it is, but it cannot be observed safely. */
    int (*open)(struct process *process, const struct runtime_options *options,
                struct runtime **out, struct error *error);

    /* Optional. Takes in a module that was loaded after open(). A failure changes nothing. */
    int (*add_module)(struct runtime *runtime, const struct module *module, struct error *error);

    /* The name of a group whose key is an address: the caller's to free, or NULL if it has none. */
    char *(*name_address)(struct runtime *runtime, uint64_t address);

    /* Optional. Where such a group starts, as "file:line": the caller's to free, or NULL. */
    char *(*locate_group)(struct runtime *runtime, uint64_t address);

    /* Optional. Fills up to `capacity` frames for an address in the process, the innermost of any
     * inlined calls first, and returns how many; 0 leaves the address to the ELF symbols. */
    size_t (*locate)(struct runtime *runtime, uint64_t address, struct code_location *frames,
                     size_t capacity);

    /* Optional. What a fiber is doing now, from memory: PHASE_CPU if it has a worker, a waiting
     * phase, or PHASE_NONE if it has ended. False if that cannot be read. */
    bool (*read_phase)(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase);

    /* Optional. Takes the place of unwind(), for a runtime that knows its frames better. */
    struct unwind_result (*unwind)(struct runtime *runtime, const struct captured_stack *stack,
                                   uint64_t *addresses, size_t capacity);

    /* Optional. Lists every worker and then every fiber from memory, with the target running. */
    int (*list)(struct runtime *runtime, struct listing *listing, struct error *error);

    /* Optional. The runtime's own word for an event's wait_reason, or NULL. */
    const char *(*wait_word)(const struct runtime *runtime, unsigned reason);

    /* Frees what open() made, except `sites`. */
    void (*close)(struct runtime *runtime);
};

#define X(name) extern const struct adapter name##_adapter;
RUNTIMES(X)
#undef X

/* NULL if no adapter has that name. */
const struct adapter *adapter_named(const char *name);

/* 0 with *out NULL if the process has no supported runtime, or not yet. `error` then says so. */
int runtime_open(struct process *process, const struct runtime_options *options,
                 struct runtime **out, struct error *error);
void runtime_close(struct runtime *runtime);

/* The name of the adapter that runtime_open would use, found more quickly; or NULL, and why. */
const char *runtime_detect(struct process *process, const struct runtime_options *options,
                           struct error *error);
