/* The user-space half of an adapter: it recognises a runtime, finds its sites, names its fibers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/advice.h"
#include "base/error.h"
#include "base/memory.h"
#include "bpf/abi/group_key.h"
#include "bpf/abi/phase.h"
#include "bpf/abi/runtimes.h"
#include "runtimes/abilities.h"
#include "runtimes/listing.h"
#include "runtimes/scheduler_counters.h"
#include "target/proc/process.h"
#include "target/unwind/unwind.h"

struct probe_site {
    const struct module *module;
    uint64_t offset;           /* in the module's file */
    uint64_t semaphore_offset; /* likewise; 0 if there is none */
    uint32_t cookie;           /* for the adapter's BPF half */
    bool is_rare;              /* not part of every switch, so worth keeping between bursts */
    bool is_gc;                /* a rare one that belongs to the collector, not to stealing */
    bool skips_bursts;         /* it only times waits, and a burst could not afford to attach it */
    bool is_stepped;           /* the kernel cannot emulate the instruction, so a hit costs more */
};

/* The other kind of site: a word that one thread writes as each slice starts and ends. */
struct thread_site {
    uint64_t address;  /* in the process, aligned to 8 bytes; 0 if this thread can run no fibers */
    bool is_worker;    /* it was made to run fibers; any other only might */
    bool is_unstarted; /* it cannot have run one yet */
};

/* What a runtime is opened for. Any can be opened for all three, but an agent does no more. */
enum runtime_use {
    RUNTIME_MEASURES,
    RUNTIME_LISTS,
    RUNTIME_NAMES,
};

/* What the agent of --agent can do for a runtime. It knows the scheduler by the adapter's name. */
enum agent_support {
    AGENT_USELESS,
    AGENT_HOOKS,
    AGENT_HOOKS_AND_LISTS,
};

struct runtime_options {
    const char *name;      /* NULL: whichever is found */
    const char *library;   /* a part of the path of the file that holds it; NULL: any */
    const char *label_key; /* group by this label; NULL: by name */
    bool is_command;       /* we start it, so it may have yet to load its runtime */
    bool is_introduced;    /* for a dump: the user hears of it through runtime_introduce */
    bool wants_agent;      /* the one case in which opening changes the process */
    enum runtime_use use;
    /* For what only a trace has a use for, and that needs further probes. */
    bool is_traced, wants_heap, wants_allocations;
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
    int64_t time_ns;             /* when it was taken: generated code may have changed since */
    uint64_t group_address;      /* from the key of its fiber's group; 0 if that has none */
};

/* For a runtime that unwinds its own stacks. The sentences are constants, or NULL. */
struct stack_traits {
    uint32_t copy_bytes;       /* how much of a stack it needs at least */
    const char *caveat;        /* for every profile */
    const char *why_truncated; /* for one in which stacks lack their outer frames */
};

/* An adapter makes this the first member of its own state. */
struct runtime {
    const struct adapter *adapter;
    struct process *process;
    const struct module *module; /* as given to open(); set by runtime_open */
    char version[32];            /* "" if unknown */
    const char *newest_known;    /* see runtime_note_untried */
    unsigned abilities;
    VEC(struct probe_site) sites;
    bool has_watchpoints; /* in place of `sites`: see locate_watchpoint() */
    bool has_agent;
    int64_t slice_cost_ns;     /* what it pays for each slice, whether or not that is probed */
    bool reuses_ids;           /* a finished fiber's id may go to a new one, as an address does */
    const char *remark;        /* what the user should know as measuring starts, or NULL */
    struct error why_no_sites; /* if there are none: it can then only be sampled */
    const char *why_no_frames; /* if profiles will lack its functions' names, and the remedy */
    struct stack_traits stack_traits;
    union runtime_config config;
};

struct adapter {
    const char *name;
    enum runtime_id id;
    bool has_labels;
    bool lists_in_turn; /* its BPF half has one copy of the list of fibers for all targets */
    enum agent_support agent_support;
    const struct advice *advice;

    /* For a runtime that is linked into a program or a library: is it in this file? It is asked of
     * every module, so it must be quick. Without it, open() looks at the whole process. */
    bool (*is_in)(const struct module *module);

    /* Optional. Is this program a part of the runtime's toolchain, such as its compiler? */
    bool (*is_build_tool)(const struct module *executable);

    /* Optional. Says what a program lacks for is_in(), if it has traces of the runtime. */
    void (*explain_absence)(const struct module *executable, struct error *error);

    /* 0 with *out NULL: not this runtime, or not yet; `error` may then say what is lacking.
     * -1: it is, but it cannot be observed safely. `module` has passed is_in(), or is NULL. */
    int (*open)(struct process *process, const struct module *module,
                const struct runtime_options *options, struct runtime **out, struct error *error);

    /* Optional. Is the runtime there, but not far enough to be opened? It is then tried again,
     * and meanwhile the adapters after this one are not. */
    bool (*is_starting)(const struct process *process, const struct runtime_options *options);

    /* Optional. Called whenever the state machine has news, so it must be quick. True if it has
     * changed `config`, which BPF may read while it is being copied. */
    bool (*refresh)(struct runtime *runtime);

    /* For a runtime with watchpoints. False if the thread has yet to become known to it. */
    bool (*locate_watchpoint)(struct runtime *runtime, uint64_t thread_pointer,
                              struct thread_site *site);

    /* For the same. True only if it can show that it has made no fiber so far. */
    bool (*is_unused)(struct runtime *runtime);

    /* Optional. Takes in a module that was loaded after open(). A failure changes nothing. If the
     * module can only be sampled, it sets `why_no_sites` and succeeds. */
    int (*add_module)(struct runtime *runtime, const struct module *module, struct error *error);

    /* The name of a group whose key is an address: the caller's to free, or NULL if it has none. */
    char *(*name_address)(struct runtime *runtime, uint64_t address);

    /* Optional. Takes its place, for keys that have both an address and a text. */
    char *(*name_key)(struct runtime *runtime, const struct group_key *key);

    /* Optional. Where such a group starts, as "file:line": the caller's to free, or NULL. */
    char *(*locate_group)(struct runtime *runtime, uint64_t address);

    /* Optional. A worker's own name, of which the kernel keeps only the start. False if unknown. */
    bool (*name_worker)(struct runtime *runtime, uint64_t thread_pointer, char *out, size_t size);

    /* Optional. Fills up to `capacity` frames for an address in the process, the innermost of any
     * inlined calls first, and returns how many; 0 leaves the address to the ELF symbols. */
    size_t (*locate)(struct runtime *runtime, uint64_t address, struct code_location *frames,
                     size_t capacity);

    /* Optional. What a fiber is doing now, from memory: PHASE_CPU if it has a worker, a waiting
     * phase, or PHASE_NONE if it has ended. False if that cannot be read. */
    bool (*read_phase)(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase);

    /* Optional. Called at each poll. `news` comes zeroed. The last call may take seconds. */
    void (*read_pool)(struct runtime *runtime, bool is_last, struct scheduler_counters *news);

    /* Optional. Called at each poll, with the process's CPU time since the last. The part of that
     * in which it compiled again what it had discarded for us. */
    int64_t (*take_recompile_ns)(struct runtime *runtime, int64_t cpu_ns);

    /* Optional. Takes the place of unwind(), for a runtime that knows its frames better. */
    struct unwind_result (*unwind)(struct runtime *runtime, const struct captured_stack *stack,
                                   uint64_t *addresses, size_t capacity);

    /* Optional. Lists every worker and then every fiber from memory, with the target running. */
    int (*list)(struct runtime *runtime, struct listing *listing, struct error *error);

    /* Optional. The runtime's own word for an event's wait_reason, or NULL. */
    const char *(*wait_word)(const struct runtime *runtime, unsigned reason);

    /* Optional. Takes over an interval's report, as text, for the process. It must not wait. */
    void (*show)(struct runtime *runtime, char *figures);

    /* Frees what open() made, except `sites`. */
    void (*close)(struct runtime *runtime);
};

#define X(name) extern const struct adapter name##_adapter;
RUNTIMES(X)
#undef X

/* NULL if no adapter has that name. */
const struct adapter *adapter_named(const char *name);

/* The BPF halves that runtime_open can come to need, as bits by enum runtime_id. */
unsigned runtime_ids_needed(const struct runtime_options *options);

/* 0 with *out NULL if the process has no supported runtime, or not yet. `error` then says so. */
int runtime_open(struct process *process, const struct runtime_options *options,
                 struct runtime **out, struct error *error);
void runtime_close(struct runtime *runtime);

/* For open(): its release is later than `newest_known`, a constant, and has passed every check. */
static inline void runtime_note_untried(struct runtime *runtime, const char *newest_known)
{
    runtime->newest_known = newest_known;
}

/* Prints a notice for an untried release, and one if the process has further runtimes. */
void runtime_introduce(const struct runtime *runtime);

/* The second notice alone, for the libraries that were loaded from `first_module` on. */
void runtime_name_others_from(const struct runtime *runtime, size_t first_module);

bool runtime_is_build_tool(const struct process *process);

/* Ask before runtime_open: if that then finds nothing, it is worth trying again in a moment. */
bool runtime_is_starting(const struct process *process, const struct runtime_options *options);

static inline bool runtime_has_sites(const struct runtime *runtime)
{
    return runtime->sites.count > 0 || runtime->has_watchpoints;
}

/* The name of a group whose key has an address: the caller's to free, or NULL if it has none. */
char *runtime_name_key(struct runtime *runtime, const struct group_key *key);

/* The name of the adapter that runtime_open would use, found more quickly; or NULL, and why. */
const char *runtime_detect(struct process *process, const struct runtime_options *options,
                           struct error *error);
