/* The loaded BPF programs and their maps, shared by all targets. */
#pragma once

#include "base/error.h"
#include "capture/fiber_table.h"
#include "capture/probes.h"
#include "capture/table.h"

struct stacks;
struct tracer;

struct ledger_options {
    uint32_t targets;  /* how many at once */
    uint32_t runtimes; /* the adapters that may be needed, as bits by enum runtime_id */
    bool probes, samples, holds;
    struct stacks *stacks; /* NULL unless a profile is being recorded */
    struct tracer *tracer; /* NULL unless a trace is */
};

struct ledger;

struct ledger *ledger_open(const struct ledger_options *options, struct error *error);
void ledger_close(struct ledger *ledger);

struct table *ledger_table(struct ledger *ledger, enum table_id id);
struct fiber_table *ledger_fibers(struct ledger *ledger);
bool ledger_has_multi_links(const struct ledger *ledger);

/* Empty sets, for the sites of a target's runtime, its dynamic loader, and our own calibration. */
struct probes ledger_runtime_probes(const struct ledger *ledger, const struct target *target,
                                    pid_t pid);
struct probes ledger_loader_probes(const struct ledger *ledger, pid_t pid);
struct probes ledger_empty_probes(const struct ledger *ledger);

/* Readable when some target has news. */
int ledger_doorbell_fd(const struct ledger *ledger);
void ledger_answer_doorbell(struct ledger *ledger);

/* From now on the process's exec and exit are noticed. The record is shared with BPF. */
struct target *ledger_add_target(struct ledger *ledger, pid_t pid, bool holds, struct error *error);

/* Its probes must be gone, and its records put back. */
void ledger_remove_target(struct ledger *ledger, struct target *target);

/* The scheduler is hooked, and each CPU is sampled, for as long as any target wants it. */
int ledger_follow_gaps(struct ledger *ledger, struct target *target, bool on, struct error *error);
int ledger_sample(struct ledger *ledger, struct target *target, int64_t period_ns,
                  struct error *error);
void ledger_jitter_samples(struct ledger *ledger);

/* Turns both on and off again, for no process. */
int ledger_try_hooks(struct ledger *ledger, struct error *error);

/* See bpf/sweep.h and bpf/census.h. */
void ledger_sweep(struct ledger *ledger, const struct target *target);
void ledger_census(struct ledger *ledger, const struct target *target, struct census *census);
