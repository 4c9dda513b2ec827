/* What the USDT adapter's user-space half tells its BPF half. */
#pragma once

#include <linux/types.h>

enum usdt_probe {
    USDT_RUN,
    USDT_NEST,
    USDT_STOP,
    USDT_SPAWN,
    USDT_READY,
    USDT_STEAL,
    USDT_WORKER,
    USDT_GC,
    USDT_ALLOC,
};

#define USDT_NO_REGISTER 0xff

/* value = constant + base + (index << scale_log2); then, if `in_memory`, what is stored there. */
struct usdt_operand {
    __s64 constant;   /* for a symbol, its address in the process */
    __u8 base, index; /* a word's number in the kernel's struct pt_regs, or USDT_NO_REGISTER */
    __u8 scale_log2;
    __u8 base_shift; /* 8 for a register's second byte, else 0 */
    __u8 in_memory;
    __u8 size; /* 1, 2, 4 or 8 bytes */
    __u8 is_signed;
};

#define USDT_OPERANDS_MAX 3
#define USDT_SPECS_MAX 512
#define USDT_BEACONS_MAX 4

/* A probe's cookie is the index of its spec. Sites that look alike share one. */
struct usdt_spec {
    __u32 probe;
    struct usdt_operand operands[USDT_OPERANDS_MAX];
};

/* The header's thread-local record of what a worker is doing (struct fiberprof_worker). */
struct usdt_published {
    __u64 fiber; /* 0 between slices */
    __u64 name;
    __u64 slices, steals;
};

/* Only the JVM agent says this: for the rest of the slice, a sleep holds up no other fiber. It is a
 * bit of the published name or, where there is no record, a state for the `worker` probe. */
#define USDT_NAME_MAY_BLOCK (1ULL << 63)
#define USDT_WORKER_MAY_BLOCK 0x626c6f63

struct usdt_config {
    __u64 has_lasting_names; /* a name stays at its address, which then goes into the key too */
    /* Addresses in the process, 0 if unused. Each holds the offset of a usdt_published from the
     * thread pointer, as an __s64, once its module's constructor has run, and 0 before. */
    __u64 beacons[USDT_BEACONS_MAX];
    __s64 tls_offsets[USDT_BEACONS_MAX]; /* what BPF found there */
    struct usdt_spec specs[USDT_SPECS_MAX];
};
