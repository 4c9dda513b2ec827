/* What the Go adapter's user-space half tells its BPF half. */
#pragma once

#include <linux/types.h>

/* A probe's cookie. The goroutine is in GO_ARG1 unless noted. */
enum go_site {
    GO_SITE_RUN,          /* execute: runnable to running */
    GO_SITE_PARK,         /* park_m: running to waiting */
    GO_SITE_READY,        /* waiting to runnable, wherever that happens */
    GO_SITE_YIELD,        /* goschedImpl, goyield_m: running to runnable */
    GO_SITE_SUSPEND,      /* preemptPark, before any other thread can resume the goroutine */
    GO_SITE_SYSCALL_EXIT, /* exitsyscall0, exitsyscallNoP: back from a system call, with no P */
    GO_SITE_CREATE,       /* newproc's call of runqput; the goroutine is in GO_ARG2 */
    GO_SITE_EXIT,         /* goexit0, gdestroy: running to dead */
    GO_SITE_COROUTINE,    /* coroswitch_m's call of gogo; the goroutine is m.curg */
    GO_SITE_CALL_FROM_C,  /* cgocallbackg's call of exitsyscall; likewise */
    GO_SITE_RETURN_TO_C,  /* cgocallbackg's call of reentersyscall; likewise */
    GO_SITE_STEAL, /* runqsteal, once runqgrab has returned a count other than 0, in GO_ARG1 */
    GO_SITE_WORKER_PARK, /* stopm, once for each time that the thread goes to sleep */
    GO_SITE_IO_POLL,     /* findRunnable's calls of netpoll */
    GO_SITE_SET_LABELS,  /* runtime_setProfLabel; GO_ARG1 is the new labels. May fire twice */
    GO_SITE_STEAL_FROM,  /* runqsteal's call of runqgrab, for traces; GO_ARG1 is the victim's p */
    GO_SITE_STOP_WORLD,  /* stopTheWorldWithSema's entry */
    GO_SITE_START_WORLD, /* startTheWorldWithSema, as it hands out the Ps */
    GO_SITE_GC_START,    /* gcStart, once it is sure that this thread starts a cycle */
    GO_SITE_MARK_START,  /* gcStart, with the world stopped */
    GO_SITE_SWEEP_START, /* gcSweep's entry: marking is over, and Go counts the cycle as done */
    GO_SITE_SWEEP_END,   /* sweepone, when it has found no span left */
};

/* Where -pgo has inlined the call that a site is on, the cookie says more above its lowest byte. */
#define GO_COOKIE_SITE 0xff
#define GO_COOKIE_HAS_REGISTER 0x100 /* the goroutine is in this word of the saved registers: */
#define GO_COOKIE_REGISTER_SHIFT 16
#define GO_COOKIE_MAY_FAIL 0x200 /* with the zero flag set, its status did not change */

/* g.atomicstatus, the same since Go 1.18. User space checks it against the binary. */
enum go_status {
    GO_IDLE = 0,
    GO_RUNNABLE = 1,
    GO_RUNNING = 2,
    GO_SYSCALL = 3,
    GO_WAITING = 4,
    GO_DEAD = 6,
    GO_COPYSTACK = 8,
    GO_PREEMPTED = 9,
    GO_LEAKED = 10,
    GO_DEAD_EXTRA = 11, /* from 1.26: kept for a thread of C that calls Go */
    GO_SCAN_BIT = 0x1000,
};

enum go_labels_form {
    GO_LABELS_UNKNOWN,
    GO_LABELS_MAP,   /* up to 1.23: a pointer to a map[string]string */
    GO_LABELS_SLICE, /* from 1.24: a pointer to a slice of key and value strings */
};

#define GO_WAIT_REASONS 64
#define GO_LABEL_KEY_MAX 64
#define GO_RUNQ_SIZE 256
#define GO_RUNQ_LENGTH_OFFSET 16 /* from sched.runq, after its head and tail */
#define GO_PROCS_MAX 4096
#define GO_P_STOPPED 3 /* _Pgcstop, in p.status */

#define GO_WRAPPERS_NESTED 3
#define GO_WRAPPER_PATH_MAX 3
#define GO_WRAPPER_SLOTS 256
#define GO_WRAPPER_PROBES 6
#define GO_WRAPPER_SLOT(entry, probe) \
    ((((entry)*0x9e3779b97f4a7c15ULL >> 56) + (probe)) % GO_WRAPPER_SLOTS)
#define GO_TEXTS_MAX 16

/* The goroutine that the runtime lends to a thread of C has no start function, and gets this. */
#define GO_START_FOR_C 1

/* A closure that only calls a func value that it has captured. */
struct go_wrapper {
    __u64 entry;         /* in the process; 0 in a free slot */
    __s32 return_offset; /* from `entry` to where that call returns */
    __u16 frame_bytes;   /* from its own return address down to the callee's */
    /* Loads at these offsets, in words, lead from the closure to the func value. */
    __u8 path_length, path[GO_WRAPPER_PATH_MAX];
};

/* The code of the program or of a plugin, in the process. */
struct go_text {
    __u64 start;
    __u64 functions; /* rows of two __u32, sorted by the first: an entry's offset from `start` */
    __u32 size, function_count;
};

/* Each g_, m_ and p_ member is that field's offset in the runtime's structure. */
struct go_config {
    __u64 allgs, allp; /* addresses, in the process, of the slices of all goroutines and Ps */
    __u64 sched_runq, sched_npidle; /* and of these fields */
    __u64 tls_offset_address;       /* for a library: where the loader puts tls_offset */
    __s32 tls_offset;               /* of the current g, from the thread pointer */
    __u32 g_goid, g_atomicstatus, g_waitreason, g_startpc, g_m, g_preempt, g_labels;
    __u32 g_async_safe_point, g_stack, g_sched_ctxt, g_schedlink;
    __u32 g_wait_stamp;   /* trackingStamp, or up to 1.19 runnableStamp; 0 if there is neither */
    __u32 g_tracking_seq; /* one byte that moves when g stops running */
    __u32 g_sched_sp, g_sched_pc, g_sched_fp; /* where a goroutine that is not running stands */
    __u32 m_curg, m_p, m_procid, m_ncgo, m_incgo, m_locks;
    __u32 m_nextp, m_oldp, m_syscalltick, m_lockedg;
    __u32 p_runqhead, p_runqtail, p_runq, p_runnext, p_schedtick, p_m;
    __u32 p_status, p_syscalltick;
    __u8 wait_phase[GO_WAIT_REASONS]; /* the enum phase of each wait reason */
    __u8 labels_form;
    __u8 label_key_length;                                        /* 0: group by start function */
    char label_key[GO_LABEL_KEY_MAX] __attribute__((aligned(8))); /* padded with zeros */
    struct go_text texts[GO_TEXTS_MAX];
    struct go_wrapper wrappers[GO_WRAPPER_SLOTS]; /* a hash table with linear probing */
};
