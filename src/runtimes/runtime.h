/* A runtime that an adapter has opened in a process. detect.h finds and opens one. */
#pragma once

#include "base/memory.h"
#include "runtimes/abilities.h"
#include "runtimes/adapter.h"
#include "runtimes/sites.h"
#include "target/proc/process.h"

#define WAIT_REASONS 256

/* What a runtime is opened for. An adapter may skip the work that only another use needs. */
enum runtime_use {
    RUNTIME_MEASURES,
    RUNTIME_LISTS,
    RUNTIME_NAMES,
};

struct runtime_options {
    const char *name;      /* NULL: whichever is found */
    const char *library;   /* a part of the path of the file that holds it; NULL: any */
    const char *label_key; /* group by this label; NULL: by name */
    bool is_command;       /* we start the process, so it may have yet to load its runtime */
    bool is_introduced;    /* for a dump: call runtime_introduce() */
    bool wants_agent;      /* the one case in which opening changes the process */
    enum runtime_use use;
    /* For what only a trace has a use for, and that needs further probes. */
    bool is_traced, wants_heap, wants_allocations;
};

struct runtime {
    const struct adapter *adapter;
    struct process *process;
    const struct module *module; /* the file that passed is_in(); NULL without that hook */

    /* The adapter fills in the rest. */
    unsigned abilities; /* enum ability */
    union runtime_config config;
    VEC(struct probe_site) sites;
    const struct watchpoint_sites *watchpoints; /* in place of `sites` */
    struct error why_no_sites;                  /* if there are neither, and it is only sampled */
    char version[32];                           /* "" if unknown */
    const char *newest_known;  /* set if `version` is later than this, yet passed every check */
    const char *remark;        /* what the user should know as measuring starts, or NULL */
    const char *why_no_frames; /* if profiles will lack function names: why, and the remedy */
    struct stack_traits stack_traits;
    const char *wait_words[WAIT_REASONS]; /* the runtime's own word for an event's wait_reason */
};

/* Opens the runtime of one adapter. *out is NULL unless the result is OPEN_DONE. */
enum open_result runtime_open_as(const struct adapter *adapter, struct process *process,
                                 const struct module *module, const struct runtime_options *options,
                                 struct runtime **out, struct error *error);
void runtime_close(struct runtime *runtime);

static inline bool runtime_has_sites(const struct runtime *runtime)
{
    return runtime->sites.count > 0 || runtime->watchpoints;
}

/* Each calls the hook of that name in adapter.h, or does what is right without one. Those that
 * serve profiles (name_group, unwind and locate) also take a NULL runtime. */
int runtime_add_module(struct runtime *runtime, const struct module *module, struct error *error);
bool runtime_refresh(struct runtime *runtime);
void runtime_read_counters(struct runtime *runtime, bool is_last,
                           struct scheduler_counters *counters);
bool runtime_read_gc(struct runtime *runtime, struct gc_counters *counters);
char *runtime_name_group(struct runtime *runtime, const struct group_key *key, char **location);
bool runtime_name_worker(struct runtime *runtime, uint64_t thread_pointer, char *out, size_t size);
bool runtime_read_phase(struct runtime *runtime, uint64_t id, uint64_t ref, enum phase *phase);
int runtime_list(struct runtime *runtime, struct listing *listing, struct error *error);
uint64_t runtime_survey(struct runtime *runtime, uint64_t first, size_t count, uint64_t *kinds);
struct unwind_result runtime_unwind(struct runtime *runtime, const struct captured_stack *stack,
                                    uint64_t *addresses, size_t capacity);
size_t runtime_locate(struct runtime *runtime, uint64_t address, struct code_location *frames,
                      size_t capacity);
