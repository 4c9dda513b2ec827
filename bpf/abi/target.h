/* The record of one measured process, in parts by who writes them. */
#pragma once

#include "bpf/abi/descendants.h"
#include "bpf/abi/finding_inputs.h"
#include "bpf/abi/gc.h"
#include "bpf/abi/runtimes.h"
#include "bpf/abi/tables.h"
#include "bpf/abi/token_bucket.h"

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

#define LIST_STRATA 128
#define LIST_PICKS_MAX 256

struct list_pick {
    __u32 index;
    __u32 fibers; /* that it stands for */
};

/* One pass over part of a runtime's list of fibers: user space's request, and BPF's answer. */
struct fiber_scan {
    __u32 is_seeding; /* enter waiting fibers in the state machine; otherwise only sample them */
    __u32 limit;      /* the most fibers to look at, from `next` on */
    __u64 next;       /* where to go on; seeding moves it */
    __u64 elapsed_ns; /* sampling: the time that this pass stands for */
    __u64 length;     /* out: of the list */
    __u32 is_done;    /* out */
    __u32 planned;    /* sampling: how many `picks` stand for the fibers before `next` */
    struct list_pick picks[LIST_PICKS_MAX];
};

#define QUOTA_ONE_CORE 65536

/* Written by user space. */
struct target_settings {
    __u32 runtime;
    __u32 other_group;               /* takes the fibers whose group finds no room */
    __u32 is_readable;               /* the runtime shows each thread's current fiber in memory */
    __u32 shows_queues, shows_ready; /* see enum ability */
    __u32 groups_change; /* a fiber's group may have changed whenever no probe was looking */
    __u32 reuses_ids;    /* a finished fiber's id may go to a new one */
    __u32 preempts;      /* see struct advice */
    __u32 holds;         /* enum hold_policy */
    __u32 is_measured;   /* its probes are in place */
    __u32 is_examined;   /* its files have been searched for a runtime, and any is measured */
    __u32 has_budget;
    __u32 wants_quota;       /* the next thread scan sets news.quota, and clears this */
    __u32 announces_threads; /* ring the doorbell for each new thread */
    __u32 is_sampled;
    __u64 sample_period_ns;
    __u64 offcpu_weight_ns; /* the time that the next off-CPU scan stands for */
    __u64 long_slice_ns;
    __u64 burst_ns;     /* how long bursts tend to be */
    __u64 polled_ns;    /* the end of the last poll period: nothing is backdated beyond it */
    __u64 rescan_at_ns; /* new code is not looked at before this */
};

/* A probe or hook cannot time its own call, its first look-ups, or the cache misses that it causes.
 * Against twins (docs/benchmark.md), those cost about as much again as what it can time. */
#define UNTIMED_FACTOR 2

/* What each event costs the target. Written by user space, but switch_ns by the scheduler hook. */
struct target_prices {
    __u64 hit_ns, stepped_hit_ns, switch_ns, sample_ns;
    __u64 trap_ns, stepped_trap_ns; /* a hit with no program and warm caches */
    __u64 watchpoint_switch_ns;     /* what a watchpoint adds to a switch */
};

/* Summed by the probes. User space takes them to correct the prices. */
struct target_timings {
    __u64 timed_hits, timed_ns; /* how long the program took, in a share of the hits */
    __u64 samples, sample_ns;   /* the same for timer samples */
    __u64 close_hits, close_ns; /* hits just after another, and the time between */
};

/* A time in which probes are on. Only user space opens a window. BPF and the guard can close it. */
struct probing_window {
    __u32 probing; /* enum probing; written last */
    __u32 number;  /* counts from 1 */
    __u64 start_ns, end_ns;
    __u32 was_revoked; /* the guard closed it while fiberprof was stopped */
};

/* The same for the scheduler hooks. */
struct gap_tracking {
    __u32 are_followed;
    __u32 window; /* counts the times that following began */
};

/* Written by BPF. User space clears has_new_code and has_forked as it acts on them. */
struct target_news {
    __u64 ended_ns;
    __u32 has_execed, has_new_code, has_forked;
    __u32 has_reused_id;    /* an id was seen to go to a fiber of another group */
    __u32 has_offcpu_queue; /* an off-CPU scan found fibers queued; user space clears this too */
    __u32 has_lockless_hits;
    __u32 quota; /* up to QUOTA_ONE_CORE */
    __u64 code_pages;
    __u64 unread_queue_ns;     /* when a run queue last could not be read */
    __u64 cpus[CPUS_MAX / 64]; /* that its threads may use; cleared after each thread scan */
    __u64 lost, unlisted_fibers, ungrouped_fibers;
    __u64 clamps, clamped_ns; /* see not_before() */
};

/* One program image of one process. After an exec, the process becomes a new target. */
struct target {
    __u32 index, kernel_tgid; /* set once */
    struct target_settings settings;
    struct target_prices prices;
    struct probing_window window;
    struct gap_tracking gaps;
    struct target_timings timings;
    struct token_bucket token_bucket;
    struct collector gc;
    struct fiber_scan fiber_scan;
    struct target_news news;
    struct competitor_slot competitors[COMPETITOR_SLOTS];
    union runtime_config config; /* user space's settings for the adapter */
};
