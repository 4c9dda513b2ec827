/* The run queues of a worker of cats-effect. All fibers are in one group, so none is looked at. */
#pragma once

#include "bpf/runtimes/cats/workers.h"

enum cats_queue {
    CATS_LOCAL,
    CATS_BYPASS,
    CATS_EXTERNAL,
};

#define LOCAL_CAPACITY 256
#define BATCH_FIBERS 32
#define UNPARKED_SHIFT 16 /* in the pool's `state` */
#define NODES_ALWAYS 16
#define NODES_MAX 2000

/* queue_snapshot.kept */
struct cats_objects {
    __u64 worker;
    __u64 batch_class; /* Runnable[] */
};

/* It adds to queue->length. queue->entries is the next node, and queue->head its weight. */
struct cats_walk {
    struct cats_config *config;
    struct queue_snapshot *queue;
    reader_t reader;
};

/* Russian roulette: at each doubling of its length, a walk either ends or doubles its weight. So
 * the count has no bias, and its mean cost grows only with the logarithm. */
static __always_inline long cats_walk_step(__u32 step, struct cats_walk *walk, reader_t reader)
{
    struct queue_snapshot *queue = walk->queue;
    struct jvm_heap *heap = &walk->config->jvm.heap;
    __u64 node = queue->entries, item = jvm_field(heap, reader, node, walk->config->node_item);
    __u64 batch_class = ((struct cats_objects *)queue->kept)->batch_class;

    if (item)
        queue->length +=
            queue->head * (jvm_class(heap, reader, item) == batch_class ? BATCH_FIBERS : 1);
    queue->entries = jvm_field(heap, reader, node, walk->config->node_next);
    if (++step >= NODES_ALWAYS && !(step & (step - 1)))
        queue->head *= bpf_get_prandom_u32() & 2;
    /* A node that has been taken links to itself. */
    if (queue->entries == node || !queue->head)
        queue->entries = 0;
    return !queue->entries;
}

READER_CALLBACKS(cats_walk_step, struct cats_walk)

/* A ScalQueue is a few ConcurrentLinkedQueues with no count. Each fiber, or batch that a full local
 * queue has spilt, goes to one at random. */
static __always_inline void cats_read_external(struct cats_config *config, reader_t reader,
                                               struct queue_snapshot *queue)
{
    struct jvm_heap *heap = &config->jvm.heap;
    struct cats_objects *objects = (struct cats_objects *)queue->kept;
    __u64 external = jvm_field(heap, reader, objects->worker, config->worker_external);
    __u64 lists = jvm_field(heap, reader, external, config->external_lists);

    queue->multiple = (__u16)jvm_length(heap, reader, lists);

    __u32 index = bpf_get_prandom_u32() % (queue->multiple ?: 1);
    __u64 list = jvm_field(heap, reader, jvm_element_at(heap, lists, index), 0);
    struct cats_walk walk = {config, queue, reader};
    queue->entries = jvm_field(heap, reader, list, config->list_head);
    queue->head = 1;
    READER_LOOP(reader, NODES_MAX, cats_walk_step, &walk);
    queue->has_unread = queue->entries != 0;
    if (!queue->length)
        return;

    __u64 pool = jvm_field(heap, reader, objects->worker, config->worker_pool);
    __u64 state = jvm_field(heap, reader, pool, config->pool_state);
    queue->sharers = PEEK(reader, __u32, state + config->state_value) >> UNPARKED_SHIFT ?: 1;
}

static __always_inline void cats_read_local(struct cats_config *config, reader_t reader,
                                            struct queue_snapshot *queue)
{
    struct jvm_heap *heap = &config->jvm.heap;
    struct cats_objects *objects = (struct cats_objects *)queue->kept;
    __u64 local = jvm_field(heap, reader, objects->worker, config->worker_queue);
    __u16 head = PEEK(reader, __u16, local + config->queue_head);
    __u16 length = PEEK(reader, __u16, local + config->queue_tail) - head;

    queue->head = head;
    queue->length = length <= LOCAL_CAPACITY ? length : 0;
    queue->fifo = PEEK(reader, __u32, objects->worker + config->worker_index) + 1;
    objects->batch_class =
        jvm_class(heap, reader, jvm_field(heap, reader, local, config->queue_buffer));
}

static __always_inline bool cats_queue(struct cats_config *config, reader_t reader, __u64 tls,
                                       __u32 number, struct queue_snapshot *queue)
{
    struct cats_objects *objects = (struct cats_objects *)queue->kept;

    switch (number) {
    case CATS_LOCAL:
        objects->worker = cats_worker(config, reader, jvm_thread(&config->jvm, reader, tls));
        /* A thread that blocks has handed its queue on. */
        if (!objects->worker || PEEK(reader, __u8, objects->worker + config->worker_blocking) ||
            !cats_is_up(config, reader, objects->worker))
            return false;
        cats_read_local(config, reader, queue);
        return true;
    case CATS_BYPASS:
        queue->length =
            jvm_field(&config->jvm.heap, reader, objects->worker, config->worker_bypass) != 0;
        return true;
    case CATS_EXTERNAL:
        cats_read_external(config, reader, queue);
        return true;
    default:
        return false;
    }
}

static __always_inline __u64 cats_queued(struct cats_config *config, reader_t reader,
                                         struct queue_snapshot *queue, __u32 position)
{
    return 1;
}
