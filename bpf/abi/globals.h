/* The variables that user space and all of its BPF objects share. */
#pragma once

#include <stdbool.h>

#include "bpf/abi/stack.h"
#include "bpf/abi/tables.h"
#include "bpf/abi/trace.h"

/* Set before the programs are loaded, so the verifier drops the code that they turn off. */
struct load_options {
    bool has_unrelated_targets; /* then no target may fill a table */
    bool follows_descendants, groups_by_label;
    bool stacks_have_kernel;
    __u32 stack_sources, trace_sections;
    struct trace_filter trace_filter;
};

struct globals {
    __u8 process_filter[PROCESS_FILTER_SIZE];
    __u8 has_waiter[CPUS_MAX]; /* see bpf/progs/finding_inputs_os.h */
    struct pool pools[TABLES];
    __u8 touched_rows[ROWS_MAX]; /* so that the poll after a window need not read the others */
    __u32 visited_target;        /* of the programs introduce and stack_visit */
    __u32 pid_level;             /* the depth of fiberprof's own PID namespace */
    __u64 pid_namespace;         /* its address */
    __u64 timer_period_ns;       /* a perf event only tells the period that it was opened with */
    struct stack_settings stack_settings;
    struct ring_drops ring_drops;

    /* See bpf/progs/holds.h and bpf/progs/descendants.h. */
    __u64 first_process_group; /* of the first target, as it was when we attached */
    __u64 arrivals_due_ns;     /* when user space will read the arrivals, at the latest */
    __u64 lost_descendants;
    __u64 missed_descendants;   /* they may have had a runtime, and ended before that was known */
    bool has_spared_descendant; /* a hold could have harmed it */
    bool has_left_descendants;  /* the run is over, and nobody would resume a held process */
    bool are_holds_suspended;   /* by the guard, while fiberprof is stopped or dead */
};
