/* Stacks as BPF captures them. User space unwinds and names them. */
#pragma once

#include "bpf/abi/group_key.h"
#include "bpf/abi/ring.h"

enum stack_source {
    STACKS_CPU = 1 << 0,
    STACKS_GAPS = 1 << 1,
    STACKS_PARKS = 1 << 2,
};

#define STACK_KERNEL_MAX 64
#define STACK_CHAIN_MAX 192
#define STACK_LABELS_MAX 16
/* Of a stack whose end is unknown or further away, only STACK_COPY_PART is copied. */
#define STACK_COPY_MAX (256 << 10)
#define STACK_COPY_PART (16 << 10)

/* For each CPU. Probes and visits can be interrupted while they hold one, so there are a few. */
#define STACK_DRAFTS 3
/* Further CPUs share the drafts of these. */
#define STACK_DRAFT_CPUS 32

/* Both end in a zero. */
struct stack_label {
    char key[72];
    char value[GROUP_TEXT_MAX];
};

#define STACK_LABEL_WORDS (sizeof(struct stack_label) / 8)
#define STACK_WORDS_MAX                                                              \
    (STACK_KERNEL_MAX + 2 * STACK_CHAIN_MAX + STACK_LABELS_MAX * STACK_LABEL_WORDS + \
     STACK_COPY_MAX / 8)

struct stack_registers {
    __u64 ip, sp, fp; /* ip is 0 if there is no such stack */
};

struct stack_record {
    struct record_header header;
    __u64 weight;
    __u64 stay; /* names a gap or park until its end */
    __u64 fiber;
    struct group_key group;
    __u32 tid, cpu;
    __u32 phase;       /* of a parked fiber; otherwise PHASE_NONE */
    __u16 is_unsteady; /* it ran while it was read, so its callers were left out */
    __u16 has_holes;   /* pages of the copy were not in memory, and are zeros */

    /* The thread's stack, and the fiber's own if the thread is on another or it has no thread. */
    struct stack_registers thread, resting;
    __u64 resting_top[2];

    /* `words` holds these parts, in this order, and is cut after the last. */
    __u32 kernel_words, chain_words, resting_chain_words, label_words, copy_words;
    __u32 used_words;
    __u64 words[0];
};

struct stay_end_record {
    struct record_header header;
    __u64 stay;
};

struct stack_settings {
    __u32 image; /* 0: record nothing */
    __u32 copy_bytes;
    __u64 fiber;         /* 0: all */
    __u32 gaps_per_tick; /* how many switches a CPU follows in GAP_TICK_NS before it thins them */
    __u32 gap_cycle;     /* what each gap's weight is multiplied by; 0: a visit forgets open gaps */

    __u64 sleepers_ns; /* the time that this visit's sleepers stand for; 0: leave them out */
};

/* Of one CPU. */
struct switch_rate {
    __u64 tick;
    __u32 count, last_count; /* in that tick, and in the one before */
    __u64 switches, stacks;  /* all but `switches` count a deep stack as several */
};

#define GAP_TICK_NS (1ULL << 27)

/* What a stack costs the target, as a generous guess, for each STACK_COST_BYTES that are begun. */
#define STACK_COST_NS 3000
#define STACK_COST_BYTES (32 << 10)
