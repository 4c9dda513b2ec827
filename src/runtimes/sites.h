/* Where a runtime's events are observed: at an instruction, or at a word that a thread writes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct runtime;

struct probe_site {
    const struct module *module;
    uint64_t offset;           /* in the module's file */
    uint64_t semaphore_offset; /* of a USDT semaphore, in the same file; 0 if there is none */
    uint32_t cookie;           /* tells the adapter's BPF half which site was hit */
    bool is_rare;              /* not hit at every switch, so it can stay on between bursts */
    bool is_gc;                /* a rare site of the garbage collector, not of stealing */
    bool skips_bursts;         /* only times waits, and is not worth attaching for a burst */
    bool is_stepped;           /* the kernel cannot emulate the instruction, so a hit costs more */
};

/* A word that one thread writes as each slice starts and ends. */
struct thread_site {
    uint64_t address;  /* in the process, aligned to 8 bytes; 0 if the thread can run no fibers */
    bool is_worker;    /* the thread was made to run fibers; any other only might */
    bool is_unstarted; /* the thread cannot have run a fiber yet */
};

/* For a runtime that switches in generated code, where only a hardware watchpoint can see it. */
struct watchpoint_sites {
    /* False if the runtime does not know the thread yet. */
    bool (*locate)(struct runtime *runtime, uint64_t thread_pointer, struct thread_site *site);
    /* True only if the runtime has certainly made no fiber so far. */
    bool (*is_unused)(struct runtime *runtime);
};
