/* What the JVM adapter's user-space half tells its BPF half. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/runtimes/jvm_collectors.h"

/* A group key's address is the class of an unnamed thread's task, or this. */
#define JVM_KEY_UNREADABLE 1

/* How references and object headers are encoded, for the readers in BPF and in user space. */
struct jvm_heap {
    __u64 reference_base, class_base; /* address = base + (compressed value << shift) */
    __u64 good_mask_at;               /* ZGC: where the colour of an up-to-date reference is */
    __u64 offset_mask;                /* ZGC: the bits of an address that are its heap offset */
    __u64 forwarding[2];              /* ZGC: for each generation, a ZForwarding * per granule */
    __u32 forwarding_start, forwarding_shift, forwarding_length, forwarding_entries; /* offsets */
    __u8 collector, reference_bytes, reference_shift;
    __u8 class_offset, class_bytes, class_shift;
    __u8 class_drop_bits;           /* compact headers: low bits that are not the class's */
    __u8 array_length, array_bytes; /* where a byte array has its length and its first byte */
};

/* A class and the offset of one of its fields, in one word so that BPF never sees half. */
#define JVM_FIELD(klass, offset) ((klass) | (__u64)(offset) << 48)
#define JVM_FIELD_CLASS(field) ((field) << 16 >> 16)
#define JVM_FIELD_OFFSET(field) ((field) >> 48)

/* The continuation's target, an executor's future, and an adapter from Runnable to Callable. */
#define JVM_WRAPPING_MAX 3
#define JVM_WRAPPERS 11
#define JVM_STATES 32

/* In ForkJoinPool.ctl. */
#define JVM_ACTIVE_SHIFT 48
#define JVM_TOTAL_SHIFT 32

/* Each member that is named after a type and a field is that field's offset. */
struct jvm_config {
    struct jvm_heap heap;
    __u64 java_thread_vtable, virtual_thread_class, string_class;

    /* From classes that the JVM loads when it first needs them; 0 until then. */
    __u64 wrappers[JVM_WRAPPERS]; /* each with the field that holds the task that it wraps */
    __u64 body_vthread;           /* a continuation's target, and the thread that it runs */
    __u64 carrier_blocking;       /* a byte that is not 0 while the pool makes up for it */
    __u32 carrier_queue, carrier_pool, pool_queues, pool_ctl;
    __u32 queue_array, queue_base, queue_top, queue_phase;
    __u32 idle_mask; /* in `phase`; 0 unless all those offsets are known */

    __u32 tls_java_thread; /* from the thread pointer */
    __u32 java_thread_entry, java_thread_vthread, java_thread_object, java_thread_state;
    __u32 java_thread_pending_monitor, java_thread_waiting_monitor;
    __u32 thread_tid, thread_name, thread_cont, vthread_cont, vthread_state;
    __u32 cont_target, cont_done, string_value, string_coder;
    __u32 blocked_in_vm;     /* a JavaThreadState */
    __u32 pinned;            /* a bit for each value of VirtualThread.state that means so */
    __u8 phases[JVM_STATES]; /* what follows each state; PHASE_CPU (0) if it is no wait */
};
