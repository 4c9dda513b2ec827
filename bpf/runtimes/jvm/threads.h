/* Reading a JVM's threads, and the virtual thread that each carries. */
#pragma once

#include "bpf/runtimes/jvm/names.h"

/* Past a ContinuationEntry, which changes within a slice, and far enough to reach the scheduler. */
#define JVM_CALLERS_FROM 128
#define JVM_CALLERS_BYTES 1024
#define JVM_CALLERS_WORDS 8

/* 0 for a thread that runs no Java code, such as the collector's or the compiler's. */
static __always_inline __u64 jvm_thread(struct jvm_config *config, reader_t reader, __u64 tls)
{
    __u64 thread = PEEK(reader, __u64, tls + config->tls_java_thread);

    return thread && PEEK(reader, __u64, thread) == config->java_thread_vtable ? thread : 0;
}

/* The virtual thread whose continuation this thread is in, or has just left; or 0. */
static __always_inline __u64 jvm_mounted(struct jvm_config *config, reader_t reader, __u64 thread)
{
    struct jvm_heap *heap = &config->heap;
    __u64 current = jvm_handle(heap, reader, thread + config->java_thread_vthread);

    if (jvm_class(heap, reader, current) == config->virtual_thread_class)
        return current;

    /* In JDK 21, VirtualThread.switchToCarrierThread makes the carrier current for a while. */
    __u64 cont = jvm_field(heap, reader, current, config->thread_cont);
    __u64 body = jvm_field(heap, reader, cont, config->cont_target);
    __u64 field = ONCE(config->body_vthread);
    if (!body || jvm_class(heap, reader, body) != JVM_FIELD_CLASS(field))
        return 0;
    return jvm_field(heap, reader, body, JVM_FIELD_OFFSET(field));
}

/* The thread's own java.lang.Thread, if it belongs to the default scheduler; or 0. */
static __always_inline __u64 jvm_carrier(struct jvm_config *config, reader_t reader, __u64 thread)
{
    __u64 object = jvm_handle(&config->heap, reader, thread + config->java_thread_object);
    __u64 klass = JVM_FIELD_CLASS(ONCE(config->carrier_blocking));

    return klass && jvm_class(&config->heap, reader, object) == klass ? object : 0;
}

static __always_inline __u32 jvm_sleep_phase(struct jvm_config *config, reader_t reader,
                                             __u64 thread, __u64 vthread)
{
    __u64 carrier = jvm_carrier(config, reader, thread);

    /* See jdk.internal.misc.Blocker: the pool has put another carrier in its place. */
    if (carrier && PEEK(reader, __u8, carrier + JVM_FIELD_OFFSET(config->carrier_blocking)))
        return PHASE_SYSCALL;
    /* Neither parked nor at a monitor, so the JVM itself holds the thread, as at a safepoint. */
    if (PEEK(reader, __u32, thread + config->java_thread_state) == config->blocked_in_vm &&
        !(config->pinned >> (PEEK(reader, __u32, vthread + config->vthread_state) % JVM_STATES) &
          1) &&
        !PEEK(reader, __u64, thread + config->java_thread_pending_monitor) &&
        !PEEK(reader, __u64, thread + config->java_thread_waiting_monitor))
        return SNAPSHOT_PAUSED;
    return PHASE_CPU;
}

static __always_inline void jvm_current_for(struct jvm_config *config, reader_t reader, __u64 tls,
                                            struct fiber_snapshot *snapshot)
{
    __u64 thread = jvm_thread(config, reader, tls);
    if (!thread || !PEEK(reader, __u64, thread + config->java_thread_entry))
        return;

    __u64 vthread = jvm_mounted(config, reader, thread);
    if (!vthread)
        return;
    snapshot->id = PEEK(reader, __u64, vthread + config->thread_tid);
    snapshot->ref = vthread;
    snapshot->phase = jvm_sleep_phase(config, reader, thread, vthread);
}

__noinline int jvm_current_here(struct jvm_config *config, __u64 tls,
                                struct fiber_snapshot *snapshot)
{
    if (config && snapshot)
        jvm_current_for(config, NULL, tls, snapshot);
    return 0;
}

static __always_inline void jvm_current(struct jvm_config *config, reader_t reader, __u64 tls,
                                        struct fiber_snapshot *snapshot)
{
    if (reader)
        jvm_current_for(config, reader, tls, snapshot);
    else
        jvm_current_here(config, tls, snapshot);
}

/*
 * The JVM counts no mounts. But the frames that called the continuation stand still during a slice,
 * and a scheduler leaves something new in them for the next, such as the task that it made for it.
 */
__noinline __u64 jvm_hash_callers(__u64 entry)
{
    __u64 words[JVM_CALLERS_WORDS], hash = 0;

    UNROLLED
    for (__u32 at = 0; at < JVM_CALLERS_BYTES; at += sizeof words) {
        peek(NULL, words, sizeof words, entry + JVM_CALLERS_FROM + at);
        UNROLLED
        for (int i = 0; i < JVM_CALLERS_WORDS; i++)
            hash = hash * 0x1b873593 + words[i];
        barrier_var(hash);
    }
    return hash;
}

static __always_inline void jvm_inspect(struct jvm_config *config, reader_t reader, __u64 tls,
                                        struct worker_snapshot *view)
{
    __u64 thread = reader ? 0 : jvm_thread(config, NULL, tls);

    if (thread)
        view->mark =
            jvm_hash_callers(PEEK(NULL, __u64, thread + config->java_thread_entry)) + view->rests;
}

#define JVM_DROPPED_BYTES_MAX (1 << 20)

/* As Continuation.doYield clears the watched word, it has dropped the frames that it copied to the
 * heap by moving sp alone. fp still points at the innermost, its own. */
static __always_inline void jvm_resting(struct jvm_config *config, reader_t reader, __u64 tls,
                                        __u64 ref, struct stack_registers *registers)
{
    if (reader || !tls ||
        PEEK(NULL, __u64, jvm_thread(config, NULL, tls) + config->java_thread_entry))
        return;
    user_registers(bpf_get_current_task_btf(), registers);
    if (registers->sp - registers->fp < JVM_DROPPED_BYTES_MAX)
        registers->sp = registers->fp;
    else
        *registers = (struct stack_registers){0};
}
