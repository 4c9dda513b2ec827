/* The record of one thread of a target, in parts by who writes them. */
#pragma once

#include "bpf/abi/fiber.h"
#include "bpf/abi/queues.h"
#include "bpf/abi/token_bucket.h"

/* The fiber that a worker is running. */
struct current_fiber {
    __u64 id; /* 0: none */
    __u64 ref;
    __u64 run_ns, cpu_ns, probe_ns; /* of this slice so far */
    __u64 excused_ns;               /* of the CPU time, for long_slice */
    __u32 group, row;
    __u16 is_whole;  /* its start was seen */
    __u16 may_block; /* a probe has said that a sleep holds up nobody */
    __u32 is_long;
    __u32 is_met;    /* it has blocked, and so been counted among the sampled slices */
    __u64 traced_ns; /* when a trace saw it run or resume; 0 if it has seen it stop since */
};

/* What the kernel's scheduler is doing with a thread. */
enum os_state {
    OS_RUNNING,
    OS_SLEEPING,
    OS_RUNNABLE,
    OS_THROTTLED,
};

enum worker_counter {
    WORKER_PARKS, /* up to WORKER_HITS: what an adapter counts with EVENT_WORKER */
    WORKER_IO_POLLS,
    WORKER_EXTERNAL_POLLS,
    WORKER_HANDOFFS,
    WORKER_HITS,
    WORKER_SAMPLES,
    WORKER_SAMPLED_SCHEDULER_NS,
    WORKER_OWN_SLICES, /* the runtime's own counts */
    WORKER_OWN_STEALS,
    WORKER_WINDOW_COST_NS, /* of the hits that came while probing was on */
    WORKER_COST_NS,        /* one for each enum cost_source */
    WORKER_COUNTERS = WORKER_COST_NS + COST_SOURCES,
};

/* Where a runtime has watchpoints. */
enum watchpoint_state {
    THREAD_UNMET,
    THREAD_UNWATCHED,
    THREAD_WATCHED,
};

#define NESTING_MAX 4

/* Written by the thread's own probes. */
struct worker_probes {
    __u64 last_hit_ns;
    __u64 adapter_note; /* from one of the adapter's probes to the next */
};

/* Written by the scheduler hooks, with or without the lock. */
struct worker_sched {
    __u32 os; /* target.gaps.window << 8 | enum os_state */
    __u32 missed_os;
    __u64 os_since_ns, woken_ns;
    __u64 left_runtime_ns;              /* sum_exec_runtime when the thread last left a CPU */
    __u64 missed_from_ns, missed_to_ns; /* a gap that came while the lock was held */
    __u64 throttle_queue, throttle_clock_ns;
    __u64 sleeps_in_slices; /* sleeps that were seen to begin within a slice */
    __u16 cpu, left_cpu;    /* for traces: the CPU's number + 1, or 0 if unknown */
};

/* Written by the hook that takes the stacks of gaps, and by the visit that takes them over. */
struct worker_gap_stack {
    __u32 state;
    __u64 runtime_ns;
};

/* Written by the sampler: the slice that the last sample met. The state machine adds the slice's
 * gaps to run_ns, and zeroes runtime_ns to restart held_ns. */
struct worker_sampler {
    __u64 id, mark, run_ns;
    __u64 held_ns, runtime_ns; /* for long_slice: the samples' weights, and sum_exec_runtime */
    __u64 first_ns;            /* the first sample's weight, which run_ns leaves out */
    __u32 group, times, is_spanning, is_long;
};

struct slice_sighting {
    __u64 id, mark;
    __u32 group, row;
};

/* Written by the off-CPU scan. */
struct worker_offcpu {
    __u64 runtime_ns; /* sum_exec_runtime, when it last looked */
    __u64 asleep_ns;  /* since the first scan that met this sleep */
    __u32 times, is_idle;
};

/* Written by the state machine, under worker.lock. */
struct worker_locked {
    __u32 window; /* the probing window that `current` has been following, or 0 */
    __u32 is_in_syscall, is_paused, is_in_runtime; /* the adapter's reason for a sleep */
    __u32 phase;
    __u32 depth; /* of `outer` */
    __u64 since_ns, gap_start_ns;
    struct current_fiber current;
    struct current_fiber outer[NESTING_MAX];
    struct fiber spare; /* for fiber_get; here, because the BPF stack is small */
};

/* Facts for user space. Whichever BPF program learns one stores it. */
struct worker_news {
    char name[16];
    __u32 is_worker, has_exited;
    __u32 is_traced;    /* a trace has told of the thread */
    __u32 inspected_at; /* lock + samples, as of the thread scan that last refreshed these facts */
    __u64 thread_pointer;
    __s64 queue_len;
};

/* Every thread of a target has one. Only those that have dealt with fibers are reported. */
struct worker {
    /* Set once, by worker_enrol. */
    __u32 target, index;
    __u32 tid; /* in fiberprof's namespace */
    __u32 kernel_tid;

    __u32 watchpoint; /* enum watchpoint_state: all that user space sets */
    __u32 lock;       /* a sequence lock: odd while held */
    __u32 is_unsure;  /* locked.current must be checked against the target's memory */
    struct worker_locked locked;
    struct worker_probes probes;
    struct worker_sched sched;
    struct worker_sampler sampler;
    struct worker_offcpu offcpu;
    struct worker_queues queues;
    struct worker_gap_stack gap_stack;
    struct worker_news news;

    /* Sums, which BPF adds to and user space reads. */
    __u32 histograms;
    struct account account;
    __u64 counts[WORKER_COUNTERS];
    __u64 billed_ns[COST_SOURCES]; /* how much of counts[WORKER_COST_NS + id] has been charged */
    __u64 inputs[WORKER_INPUTS];
};
