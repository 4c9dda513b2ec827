/* The records that the BPF programs and user space share. docs/design.md explains the scheme. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/descendants.h"
#include "bpf/abi/finding_inputs.h"
#include "bpf/abi/gc.h"
#include "bpf/abi/group_key.h"
#include "bpf/abi/histogram.h"
#include "bpf/abi/phase.h"
#include "bpf/abi/runtimes.h"

/* Record 0 of each table is never used, so an index of 0 means none. */
#define TARGETS_MAX 128
#define WORKERS_MAX 4096
#define GROUPS_MAX 4096
#define ROWS_MAX 24576
#define HISTOGRAMS_MAX 1024

/* A state machine that many processes share has this many times the workers and histograms. */
#define SHARED_SCALE 4

/* A table for a million fibers takes 16 MB and 50 ms to make, even empty. So there is a small one,
 * and user space adds the large one once this many fibers have found no row. */
#define FIBERS_MAX (1 << 17)
#define MORE_FIBERS_MAX (1 << 20)
#define MORE_FIBERS_AFTER 8192

/* Thread groups are first filtered by the low bits of their id, which needs no helper call. */
#define PROCESS_FILTER_SIZE 4096

#define DOORBELL_BYTES 4096

/*
 * A phase clock is the time spent in a phase, open stays included, in one word that a single atomic
 * add keeps whole. Entering at t adds 1 - (t << 8), and leaving adds the opposite. So the low byte
 * is the number of open stays, and the total at time T is the rest plus that number times T.
 */
#define PHASE_CLOCK_SHIFT 8
#define PHASE_CLOCK_ENTER(time_ns) (1 - ((__u64)(time_ns) << PHASE_CLOCK_SHIFT))

/* A group can have more open stays than a byte holds, so it also keeps their number roughly. */
#define STAYS_STEP 16

enum counter {
    COUNT_SLICES,
    COUNT_GAPS,
    COUNT_PREEMPTIONS,
    COUNT_STEALS,
    COUNT_MIGRATIONS,
    COUNT_RETURNS, /* slices whose fiber's last worker was known, so that a migration would show */
    COUNT_SAMPLED_NS,
    COUNT_SAMPLED_SLICES,  /* slices that a sample met */
    COUNT_SPANNING_SLICES, /* those that several met */
    /* Sums over a burst's whole slices of the chance that samples meet one never, and just once.
     * Both are scaled by the sampling period. */
    COUNT_MET_NEVER,
    COUNT_MET_ONCE,
    COUNTERS,
};

/* What is summed for each fiber, group and worker. User space resets the maxima as it reads. */
struct account {
    __u64 phase_clocks[PHASE_COUNT];
    __u64 counts[COUNTERS];
    __u64 slice_max_ns, gap_max_ns;
};

/* The free indices of a table. BPF takes them at `head`; user space puts them back at `tail`. */
#define POOL_SIZE 32768
struct pool {
    __u32 head, tail;
    __u32 held[TARGETS_MAX]; /* by each target, roughly */
    __u16 indices[POOL_SIZE];
};

enum table_id {
    TABLE_WORKERS,
    TABLE_GROUPS,
    TABLE_ROWS,
    TABLE_HISTOGRAMS,
    TABLES,
};

/* A pooled record starts with its target, which is written last. This one marks a record that lost
 * a race and only waits to be put back. */
#define TARGET_DISCARDED 0xffffffffU

struct histograms {
    __u32 target;
    __u32 buckets[HISTOGRAM_KINDS][HISTOGRAM_BUCKETS];
};

struct group_lookup {
    __u64 target;
    struct group_key key;
};

struct group {
    __u32 target;
    __u32 histograms;
    struct group_key key;
    __u64 fibers_seen, fibers_ended;
    __u64 fibers_moved;            /* out of it, to another group */
    __u64 is_revisited;            /* a fiber may have come back, and so been seen twice */
    __s32 open_stays[PHASE_COUNT]; /* of each phase clock, rounded down to a STAYS_STEP */
    __u64 inputs[GROUP_INPUTS], queued_at_fiber_scan;
    struct account account;
};

/* One fiber's own figures. */
struct fiber_row {
    __u32 target;
    __u32 group;
    __u64 id;
    __u64 ref;
    __u64 done_ns; /* 0 while it lives */
    struct account account;
};

struct fiber_key {
    __u64 target;
    __u64 id;
};

/* What must be known of every live fiber, whether or not it has a row. */
struct fiber {
    __u64 state;      /* since when and in what phase; see fibers.h */
    __u64 carried_ns; /* the length so far of a slice that will go on at the next run */
    __u32 group;      /* 0 until the runtime has told its name */
    __u32 row;
    __u32 last_worker; /* a kernel thread id */
    union {
        __u32 early_steals; /* before it has a group */
        __u32 past_groups;  /* afterwards: a bit for each that it has left, by index modulo 32 */
    };
};

/* The fiber that a worker has. */
struct current_fiber {
    __u64 id; /* 0: none */
    __u64 ref;
    __u64 run_ns, cpu_ns, probe_ns; /* of this slice so far */
    __u64 excused_ns;               /* of the CPU time, for long_slice */
    __u32 group, row;
    __u16 is_whole;  /* its start was seen */
    __u16 may_block; /* a probe has said that a sleep holds up nobody */
    __u32 is_long;
    __u64 traced_ns; /* when a trace saw it run or resume; 0 if it has seen it stop since */
};

/* What the kernel's scheduler is doing with a thread. */
enum os_state {
    OS_RUNNING,
    OS_SLEEPING,
    OS_RUNNABLE,
    OS_THROTTLED,
};

/* Each is a way in which we cost the target time, with an allowance of its own. */
enum token_bucket_id {
    TOKEN_BUCKET_PROBES,
    TOKEN_BUCKET_STEAL_PROBES, /* these and the next are rare, and stay between bursts */
    TOKEN_BUCKET_GC_PROBES,
    TOKEN_BUCKET_SWITCHES,
    TOKEN_BUCKETS,
};

enum worker_counter {
    WORKER_PARKS,
    WORKER_IO_POLLS,
    WORKER_EXTERNAL_POLLS,
    WORKER_HANDOFFS,
    WORKER_HITS,
    WORKER_SAMPLES,
    WORKER_SAMPLED_SCHEDULER_NS,
    WORKER_OWN_SLICES, /* the runtime's own counts */
    WORKER_OWN_STEALS,
    WORKER_WINDOW_COST_NS, /* of the hits that came while probing was on */
    WORKER_COST_NS,        /* one for each token bucket */
    WORKER_COUNTERS = WORKER_COST_NS + TOKEN_BUCKETS,
};

/* Where a runtime has watchpoints. User space keeps this. */
enum watchpoint_state {
    THREAD_UNMET,
    THREAD_UNWATCHED,
    THREAD_WATCHED,
};

#define NESTING_MAX 4

/* Every thread of a target has one. Only those that have dealt with fibers are reported. */
struct worker {
    __u32 target;
    __u32 histograms;
    __u32 tid; /* in fiberprof's namespace */
    __u32 kernel_tid;
    __u32 index;
    char name[16];
    __u32 is_worker, has_exited;
    __u32 inspected_at; /* the thread scan's note of how far the worker had got */
    __u32 watchpoint;
    __u64 thread_pointer;
    __s64 queue_len;
    __u64 last_hit_ns;
    __u64 counts[WORKER_COUNTERS];
    __u64 billed_ns[TOKEN_BUCKETS];

    /* Written by the scheduler hooks at any time. */
    __u32 os; /* the gap window, shifted left by 8, and the os_state */
    __u32 missed_os;
    __u64 os_since_ns;
    __u64 left_runtime_ns;              /* the scheduler's sum for it when it was last off a CPU */
    __u64 missed_from_ns, missed_to_ns; /* a gap that came while the lock was held */
    __u64 throttle_queue, throttle_clock_ns;
    __u64 sleeps_in_slices; /* those that were seen to begin within a slice */

    /* See stack_gaps.h. */
    __u32 gap_state;
    __u64 gap_runtime_ns;

    /* For traces. Each CPU's number is plus 1, and 0 if unknown. */
    __u16 cpu, left_cpu;
    __u32 is_traced;    /* user space has been told of it */
    __u64 adapter_note; /* from one of its probes to the next */

    /* Written by the sampler only: the slice that the last sample met. */
    __u64 sampled_id, sampled_mark, sampled_run_ns;
    __u32 sampled_times;

    struct worker_inputs inputs;

    /* The rest is under the lock, which is odd while held. */
    __u32 lock;
    __u32 window;    /* the probing window that `current` has been following, or 0 */
    __u32 is_unsure; /* the current fiber must be checked against the target's memory */
    __u32 is_in_syscall, is_paused, is_in_runtime; /* what the adapter made of its sleep */
    __u32 phase;
    __u32 depth;
    __u64 since_ns, gap_start_ns;
    struct current_fiber current;
    struct current_fiber outer[NESTING_MAX];
    struct account account;
};

/* An allowance that refills with time: a token bucket. */
struct token_bucket {
    __u64 total_ns;
    __u64 due_ns;       /* when what has been spent will have been earned */
    __u64 depth_ns;     /* how far ahead of now that may be */
    __u32 ns_per_token; /* the time that it takes to earn 1 ns of cost; 0: no limit */
    __u32 is_constant;  /* what it pays for stays on between windows */
    __u64 spent_ns;     /* when it ran out, or 0; the guard then takes off what it pays for */
};

enum probing {
    PROBING_OFF,
    PROBING_BURST, /* too short for waits, so only slices are followed */
    PROBING_EXACT,
};

/* A probe's cookie: the adapter's own in the low half, then the target, then these flags. */
#define COOKIE_TARGET_SHIFT 32
#define COOKIE_WATCHPOINT (1ULL << 60)
#define COOKIE_GC (1ULL << 61)
#define COOKIE_STANDING (1ULL << 62)
#define COOKIE_STEPPED (1ULL << 63)

/* One pass over part of a runtime's list of fibers. */
struct fiber_scan {
    __u32
        is_seeding; /* enter the waiting fibers in the state machine; otherwise only sample them */
    __u32 limit;    /* the most fibers to look at */
    __u64 next;     /* seeding: where to go on, in and out */
    __u64 elapsed_ns; /* sampling: the time that this pass stands for */
    __u64 length;     /* out: of the list */
    __u32 is_done;    /* out */
};

#define QUOTA_ONE_CORE 65536

/* One program image of one process. After an exec, the process becomes a new target. */
struct target {
    __u32 index;
    __u32 kernel_tgid;
    __u32 runtime;
    __u32 other_group;   /* takes the fibers whose group finds no room */
    __u32 is_readable;   /* the runtime shows each thread's current fiber in memory */
    __u32 groups_change; /* a fiber's group may have changed whenever no probe was looking */
    __u32 reuses_ids;    /* a finished fiber's id may go to a new one */
    __u32 has_reused_id; /* that was seen, with a change of group */
    __u32 holds;         /* enum hold_policy */
    __u32 is_measured;   /* its probes are in place */
    __u32 is_examined;   /* its files have been searched for a runtime, and any is measured */
    __u32 has_lockless_hits;
    __u32 has_budget;
    __u32 was_revoked;        /* the guard took its probes off while fiberprof was stopped */
    __u32 quota, wants_quota; /* up to QUOTA_ONE_CORE; a thread scan reads it when asked */
    __u64 rescan_at_ns;       /* new code is not looked at before this */
    __u32 announces_threads;  /* ring the doorbell for each new one */

    __u32 probing;
    __u32 window; /* counts the times that probing began */
    __u64 window_start_ns, window_end_ns;
    __u64 burst_ns; /* how long bursts tend to be */
    __u32 follows_gaps;
    __u32 gap_window; /* counts the times that following gaps began */
    __u32 is_sampled;
    __u64 sample_period_ns;
    __u64 polled_ns; /* nothing is backdated beyond this */

    __u64 hit_ns, stepped_hit_ns, switch_ns; /* what each costs the target */
    __u64 trap_ns, stepped_trap_ns;          /* a hit with no program and warm caches */
    __u64 watchpoint_switch_ns;              /* what a watchpoint adds to a switch */
    __u64 timed_hits, timed_ns;              /* how long the program took, in a share of the hits */
    __u64 close_hits, close_ns;              /* hits just after another, and the time between */
    struct token_bucket token_buckets[TOKEN_BUCKETS];
    struct collector gc;
    struct fiber_scan fiber_scan;

    /* News for user space. */
    __u64 ended_ns;
    __u32 has_execed, has_new_code, has_forked;
    __u64 code_pages;
    __u64 lost, unlisted_fibers, ungrouped_fibers;

    struct target_inputs inputs;
    union runtime_config config;
};
