/*
 * The BPF half of the adapter for cats-effect with no agent. Its fibers have no ids, and the
 * collector moves them, so each worker's thread stands for whichever fiber it runs.
 */

#include "bpf/runtimes/cats/queues.h"

#define JAVA_THREAD_RUNNABLE 5 /* Thread.threadStatus, outside any sleep, wait or park */

/* Java sees the thread as RUNNABLE, so the JVM itself holds it, as at a safepoint. */
static __always_inline bool cats_is_held(struct cats_config *config, reader_t reader, __u64 thread,
                                         __u64 worker)
{
    if (PEEK(reader, __u32, thread + config->jvm.java_thread_state) != config->jvm.blocked_in_vm)
        return false;
    if (config->thread_holder)
        worker = jvm_field(&config->jvm.heap, reader, worker, config->thread_holder);
    return PEEK(reader, __u32, worker + config->thread_status) == JAVA_THREAD_RUNNABLE;
}

static __always_inline void cats_current_for(struct cats_config *config, reader_t reader, __u64 tls,
                                             struct fiber_snapshot *snapshot)
{
    __u64 thread = jvm_thread(&config->jvm, reader, tls);
    __u64 worker = cats_worker(config, reader, thread);

    if (!worker)
        return;
    /* A thread that blocks has handed its `parked` on, so that field no longer describes it. */
    if (PEEK(reader, __u8, worker + config->worker_blocking)) {
        if (!jvm_field(&config->jvm.heap, reader, worker, config->worker_parked))
            return;
        snapshot->phase = PHASE_SYSCALL;
    } else if (cats_is_up(config, reader, worker)) {
        snapshot->phase =
            cats_is_held(config, reader, thread, worker) ? SNAPSHOT_PAUSED : PHASE_CPU;
    } else {
        return;
    }
    snapshot->id = snapshot->ref = thread;
}

__noinline int cats_current_here(struct cats_config *config, __u64 tls,
                                 struct fiber_snapshot *snapshot)
{
    if (config && snapshot)
        cats_current_for(config, NULL, tls, snapshot);
    return 0;
}

static __always_inline void cats_current(struct cats_config *config, reader_t reader, __u64 tls,
                                         struct fiber_snapshot *snapshot)
{
    if (reader)
        cats_current_for(config, reader, tls, snapshot);
    else
        cats_current_here(config, tls, snapshot);
}

/* From 3.6 a worker counts the turns of its loop. In 3.5, a fiber that has traced no further step
 * is still in the same one. With neither, no two samples can be said to be of one slice. */
__noinline __u64 cats_mark(struct cats_config *config, __u64 tls)
{
    if (!config)
        return 0;

    struct jvm_heap *heap = &config->jvm.heap;
    __u64 worker = cats_worker(config, NULL, jvm_thread(&config->jvm, NULL, tls));
    if (config->worker_tick)
        return PEEK(NULL, __u32, worker + config->worker_tick);

    __u64 fiber = jvm_field(heap, NULL, worker, config->worker_active);
    __u64 queue = jvm_field(heap, NULL, worker, config->worker_queue);
    if (!config->ring_index || jvm_class(heap, NULL, fiber) != config->fiber_class)
        return MARK_UNKNOWN;

    __u64 ring = jvm_field(heap, NULL, fiber, config->fiber_ring);
    __u64 steps = PEEK(NULL, __u32, ring + config->ring_index);
    return fiber + (steps << 32 | PEEK(NULL, __u32, queue + config->queue_head)) * 0x1b873593;
}

static __always_inline void cats_inspect(struct cats_config *config, reader_t reader, __u64 tls,
                                         struct worker_snapshot *view)
{
    if (!reader)
        view->mark = cats_mark(config, tls);
}

static __always_inline void cats_group_key(struct cats_config *config, reader_t reader, __u64 ref,
                                           struct group_key *key)
{
    key->address = 1;
}

static const struct runtime_ops runtime_ops = {.current = cats_current,
                                               .inspect = cats_inspect,
                                               .group_key = cats_group_key,
                                               .queue = cats_queue,
                                               .queued = cats_queued};
