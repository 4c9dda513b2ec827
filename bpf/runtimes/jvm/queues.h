/*
 * The run queues of the default scheduler, a ForkJoinPool. Queue 0 is the carrier's own. The others
 * are the submission queues, which are in the even slots of the pool's array of queues.
 */
#pragma once

#include "bpf/runtimes/jvm/threads.h"

/* A pool with more slots has them divided among these numbers, and one is picked for each. */
#define SUBMISSION_NUMBERS 8
#define CARRIERS_MAX 256 /* the default of jdk.virtualThreadScheduler.maxPoolSize */

/* queue_snapshot.kept */
struct jvm_pool {
    __u64 queues;
    __u32 slots, sharers;
};

/* As jvm_carrier, if the pool's layout is known. */
static __always_inline __u64 jvm_readable_carrier(struct jvm_config *config, reader_t reader,
                                                  __u64 thread)
{
    return thread && config->idle_mask ? jvm_carrier(config, reader, thread) : 0;
}

static __always_inline void jvm_read_queue(struct jvm_config *config, reader_t reader, __u64 object,
                                           struct queue_snapshot *queue)
{
    queue->head = PEEK(reader, __u32, object + config->queue_base);

    __u32 length = PEEK(reader, __u32, object + config->queue_top) - queue->head;
    if (!length)
        return;
    queue->entries = jvm_field(&config->heap, reader, object, config->queue_array);
    if (length <= jvm_length(&config->heap, reader, queue->entries))
        queue->length = length;
}

/*
 * `ctl` has the number of active carriers, the total, and the top of the stack of idle ones. A
 * carrier that the pool has made up for is not active, and looks at no submission queue. But if the
 * pool can add no more, the blocked carriers are all that those queues have.
 */
static __always_inline void jvm_read_pool(struct jvm_config *config, reader_t reader, __u64 carrier,
                                          struct jvm_pool *pool)
{
    __u64 object = jvm_field(&config->heap, reader, carrier, config->carrier_pool);
    __u64 ctl = PEEK(reader, __u64, object + config->pool_ctl);
    __u16 active = ctl >> JVM_ACTIVE_SHIFT, total = ctl >> JVM_TOTAL_SHIFT;
    bool is_full = !(__u32)ctl && (total >= CARRIERS_MAX || total == active);

    if (!is_full && PEEK(reader, __u8, carrier + JVM_FIELD_OFFSET(config->carrier_blocking)))
        return;
    pool->queues = jvm_field(&config->heap, reader, object, config->pool_queues);
    pool->slots = (__u16)(jvm_length(&config->heap, reader, pool->queues) / 2);
    pool->sharers = (is_full ? total : active) ?: 1;
}

static __always_inline __u64 jvm_task_slot(struct jvm_heap *heap, reader_t reader,
                                           struct queue_snapshot *queue, __u32 position)
{
    __u32 mask = jvm_length(heap, reader, queue->entries) - 1;

    return jvm_element_at(heap, queue->entries, (queue->head + position) & mask);
}

static __always_inline bool jvm_queue_for(struct jvm_config *config, reader_t reader, __u64 tls,
                                          __u32 number, struct queue_snapshot *queue)
{
    struct jvm_pool *pool = (struct jvm_pool *)queue->kept;
    __u64 object;

    if (number == 0) {
        __u64 thread = jvm_thread(config, reader, tls);
        __u64 carrier = jvm_readable_carrier(config, reader, thread);

        if (!carrier) {
            queue->has_unread = thread && PEEK(reader, __u64, thread + config->java_thread_entry);
            return false;
        }
        object = jvm_field(&config->heap, reader, carrier, config->carrier_queue);
        if (!object || PEEK(reader, __u32, object + config->queue_phase) & config->idle_mask)
            return false;
        jvm_read_pool(config, reader, carrier, pool);
        queue->fifo = 1;
    } else {
        __u32 slot = number - 1;

        if (slot >= pool->slots || slot >= SUBMISSION_NUMBERS)
            return false;
        queue->sharers = pool->sharers;
        queue->multiple = pool->slots / SUBMISSION_NUMBERS;
        if (queue->multiple > 1)
            slot += bpf_get_prandom_u32() % queue->multiple * SUBMISSION_NUMBERS;
        else
            queue->fifo = pool->slots;
        object = jvm_field(&config->heap, reader,
                           jvm_element_at(&config->heap, pool->queues, 2 * slot), 0);
    }
    if (object)
        jvm_read_queue(config, reader, object, queue);
    /* A carrier takes its only task from the top. Each submission makes a new task. */
    if (!queue->sharers && queue->length)
        queue->first = PEEK(reader, __u32, jvm_task_slot(&config->heap, reader, queue, 0));
    return true;
}

/* A task wraps a method reference that holds the thread: runContinuation, or from JDK 25 the end of
 * a timed park. */
static __always_inline __u64 jvm_queued_for(struct jvm_config *config, reader_t reader,
                                            struct queue_snapshot *queue, __u32 position)
{
    struct jvm_heap *heap = &config->heap;
    __u64 task = jvm_field(heap, reader, jvm_task_slot(heap, reader, queue, position), 0);
    __u32 offset = jvm_wrapped_at(config, jvm_class(heap, reader, task));
    if (!offset)
        return 0;

    /* An object's first field is where an array has its length. */
    __u64 method = jvm_field(heap, reader, task, offset);
    __u64 vthread = jvm_field(heap, reader, method, jvm_align(heap, heap->array_length));
    return jvm_class(heap, reader, vthread) == config->virtual_thread_class ? vthread : 0;
}

/* These are not inlined, so that their frames are off the stack when a pick's name is read. */
__noinline bool jvm_queue_here(struct jvm_config *config, __u64 tls, __u32 number,
                               struct queue_snapshot *queue)
{
    return config && queue && jvm_queue_for(config, NULL, tls, number, queue);
}

static __noinline bool jvm_queue_there(struct jvm_config *config, reader_t reader, __u64 tls,
                                       __u32 number, struct queue_snapshot *queue)
{
    return reader && jvm_queue_for(config, reader, tls, number, queue);
}

static __always_inline bool jvm_queue(struct jvm_config *config, reader_t reader, __u64 tls,
                                      __u32 number, struct queue_snapshot *queue)
{
    return reader ? jvm_queue_there(config, reader, tls, number, queue)
                  : jvm_queue_here(config, tls, number, queue);
}

static __noinline __u64 jvm_queued_there(struct jvm_config *config, reader_t reader,
                                         struct queue_snapshot *queue, __u32 position)
{
    return reader ? jvm_queued_for(config, reader, queue, position) : 0;
}

static __always_inline __u64 jvm_queued(struct jvm_config *config, reader_t reader,
                                        struct queue_snapshot *queue, __u32 position)
{
    return reader ? jvm_queued_there(config, reader, queue, position)
                  : jvm_queued_for(config, NULL, queue, position);
}
