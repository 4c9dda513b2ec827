/* The tasks that are ready to run on a thread: in its runtime's queues, and in its LocalSet's. */
#pragma once

#include "bpf/core/kernel.h"
#include "bpf/runtimes/tokio/current.h"

#define TOKIO_LAST_SEEN_BITS 10
/* How many words may be the start of the Vec of deferred wakers. It is in a Context that has a tag,
 * and otherwise among the thread-local variables on either side of the task's id. */
#define TOKIO_DEFERRED_IN_CONTEXT 5
#define TOKIO_DEFERRED_NEAR_ID 18

enum tokio_queue_number {
    TOKIO_OWN,
    TOKIO_REMOTE,
    TOKIO_DEFERRED,
    TOKIO_LIFO,
    TOKIO_SET_OWN,
    TOKIO_SET_REMOTE,
};

/* The `entries` of a ring: its buffer, and in the top byte the logarithm of its size. */
#define TOKIO_RING_SHIFT 56
#define TOKIO_RING(buffer, size) \
    ((buffer) | (__u64)__builtin_popcountll((size)-1) << TOKIO_RING_SHIFT)
#define TOKIO_WAKERS (1ULL << 63) /* in `entries`: it is an array of wakers */

/*
 * What a thread points to only during polls: a Core, by its Worker or Handle, and a LocalSet, by
 * the thread. All targets share the table. A collision costs only the samples between polls.
 */
struct tokio_last_seen {
    __u64 check; /* key ^ value, so that a torn entry matches nothing */
    __u64 value;
} tokio_last_seen[1 << TOKIO_LAST_SEEN_BITS];

/* Keeps a value that is not 0, and otherwise returns the one that was kept. */
__noinline __u64 tokio_remember(__u64 pid, __u64 address, __u64 value)
{
    __u64 key = address ^ pid << 40;
    struct tokio_last_seen *seen =
        &tokio_last_seen[key * 0x9e3779b97f4a7c15 >> (64 - TOKIO_LAST_SEEN_BITS)];
    __u64 kept = ONCE(seen->value);

    if ((seen->check ^ kept) != key)
        kept = 0;
    if (value && value != kept)
        *seen = (struct tokio_last_seen){key ^ value, value};
    return value ?: kept;
}

static __always_inline __u32 tokio_pid(reader_t reader)
{
    return (reader ?: bpf_get_current_task_btf())->tgid;
}

/* Is the thread in a task other than a worker? tokio_current() has just looked for its header. */
static __always_inline bool tokio_is_polling(struct tokio_config *config, reader_t reader,
                                             __u64 tls)
{
    __u64 id = tokio_current_id(config, reader, tls);
    __u64 header = id ? ONCE(tokio_header_by_id[id % TOKIO_KNOWN_TASKS]) : 0;

    return header && !tokio_is_worker_type(config, PEEK(reader, __u64, TOKIO_VTABLE_OF(header)));
}

static __always_inline bool tokio_is_task(struct tokio_config *config, reader_t reader,
                                          __u64 header)
{
    return header && tokio_is_vtable(config, PEEK(reader, __u64, TOKIO_VTABLE_OF(header)));
}

/* The task that a Waker wakes, or 0. Its other word is a vtable, and either may be first. */
static __always_inline __u64 tokio_waker_task(struct tokio_config *config, reader_t reader,
                                              __u64 address)
{
    __u64 words[2];

    peek(reader, words, sizeof words, address);

    bool has_vtable_first =
        words[0] - config->first_constant <= config->last_constant - config->first_constant;
    __u64 header = has_vtable_first ? words[1] : words[0];
    return tokio_is_task(config, reader, header) ? header : 0;
}

static __always_inline __u64 tokio_queued(struct tokio_config *config, reader_t reader,
                                          struct queue_snapshot *queue, __u32 position)
{
    __u64 buffer = queue->entries << 8 >> 8;

    if (queue->entries & TOKIO_WAKERS)
        return tokio_waker_task(config, reader, buffer + 16ULL * position);

    __u64 mask = (1ULL << (queue->entries >> TOKIO_RING_SHIFT) % 64) - 1;
    __u64 header = PEEK(reader, __u64, buffer + 8 * ((queue->head + position) & mask));
    /* Off its CPU, the worker may have gone on, and the task may have been freed. */
    return !reader || tokio_is_task(config, reader, header) ? header : 0;
}

/* Tokio's deques start with a capacity that is a power of two, and double it. */
static __always_inline void tokio_read_deque(struct tokio_config *config, reader_t reader,
                                             __u64 address, struct queue_snapshot *queue)
{
    struct {
        __u64 words[2], head, length;
    } deque;

    peek(reader, &deque, sizeof deque, address);

    __u64 capacity = config->buffer_word ? deque.words[0] : deque.words[1];
    if (deque.length - 1 >= capacity || deque.head >= capacity || capacity & (capacity - 1))
        return;
    queue->entries = TOKIO_RING(deque.words[0] ^ deque.words[1] ^ capacity, capacity);
    queue->head = deque.head;
    queue->length = deque.length;
}

static __always_inline void tokio_read_local(struct tokio_config *config, reader_t reader,
                                             __u64 address, struct queue_snapshot *queue)
{
    struct {
        __u64 words[2];
        __u32 tail;
    } local;

    peek(reader, &local, sizeof local, address + TOKIO_QUEUE_TAIL - sizeof local.words);

    /* The low half of the head is the index of the next task. */
    __u64 head = config->queue_buffer & 8 ? local.words[0] : local.words[1];
    __u32 length = local.tail - head;
    if (length > TOKIO_QUEUE_SIZE)
        return;
    queue->entries = TOKIO_RING(local.words[0] ^ local.words[1] ^ head, TOKIO_QUEUE_SIZE);
    queue->head = head;
    queue->length = length;
    queue->fifo = address >> 4;
}

static __always_inline void tokio_read_inject(reader_t reader, struct tokio_queues *layout,
                                              __u64 handle, struct queue_snapshot *queue)
{
    __u32 length = PEEK(reader, __u32, handle + layout->inject_length);

    queue->entries = length ? PEEK(reader, __u64, handle + layout->inject_head) : 0;
    if (!queue->entries)
        return;
    queue->length = length;
    queue->next_offset = __builtin_offsetof(struct tokio_header, queue_next);
    if (layout->idle)
        queue->sharers = PEEK(reader, __u32, handle + layout->idle) >> TOKIO_UNPARKED_SHIFT;
}

/*
 * The wakers that yield_now has put off are in a Vec, which `schedule` does not touch. So each
 * sample tries one place for it, until one proves to hold the waker of a task.
 */
static __always_inline void tokio_read_deferred(struct tokio_config *config, reader_t reader,
                                                struct tokio_queues *layout, __u64 base,
                                                struct queue_snapshot *queue)
{
    __u32 places = layout->is_tagged ? TOKIO_DEFERRED_IN_CONTEXT : TOKIO_DEFERRED_NEAR_ID;
    __u32 known = layout->deferred, word = known ?: 1 + bpf_get_prandom_u32() % places;
    struct {
        __u64 words[2], length;
    } vec;

    peek(reader, &vec, sizeof vec, base + 8ULL * word);

    __u64 capacity = config->buffer_word ? vec.words[0] : vec.words[1];
    __u64 buffer = vec.words[0] ^ vec.words[1] ^ capacity;
    if (vec.length - 1 >= capacity || capacity >> 32 || capacity & (capacity - 1))
        return;
    if (!known) {
        if (buffer >> 16 == 0 || !tokio_waker_task(config, reader, buffer))
            return;
        layout->deferred = word;
    }
    queue->entries = buffer | TOKIO_WAKERS;
    queue->length = vec.length;
}

static __always_inline bool tokio_set_queue(struct tokio_config *config, reader_t reader, __u64 tls,
                                            __u32 number, struct queue_snapshot *queue)
{
    struct tokio_queues *layout = &config->flavours[TOKIO_LOCAL_SET];
    if (!layout->context_tls || number > TOKIO_SET_REMOTE)
        return false;

    __u64 context = PEEK(reader, __u64, tls + layout->context_tls);
    __u64 set = tokio_remember(tokio_pid(reader), tls,
                               context ? PEEK(reader, __u64, context + layout->context_owner) : 0);
    if (!set || number < TOKIO_SET_OWN)
        return set;
    tokio_read_deque(config, reader,
                     set + (number == TOKIO_SET_OWN ? layout->own_deque : layout->remote_deque),
                     queue);
    /* One that is only remembered may have been dropped. */
    if (!context && queue->length &&
        !tokio_is_task(config, reader, tokio_queued(config, reader, queue, 0)))
        queue->length = 0;
    return true;
}

/* 0 unless the thread is in a scheduler of that flavour. */
static __always_inline __u64 tokio_context(struct tokio_config *config, reader_t reader, __u64 tls,
                                           enum tokio_flavour flavour)
{
    struct tokio_queues *layout = &config->flavours[flavour];
    __u64 context = layout->context_tls ? PEEK(reader, __u64, tls + layout->context_tls) : 0;

    return context && layout->is_tagged && PEEK(reader, __u8, context) != flavour ? 0 : context;
}

static __always_inline bool tokio_read_queue(struct tokio_config *config, reader_t reader,
                                             __u64 tls, __u32 number, struct queue_snapshot *queue)
{
    __u64 context =
        number > TOKIO_LIFO ? 0 : tokio_context(config, reader, tls, TOKIO_MULTI_THREAD);
    bool is_multi = context;

    if (!is_multi && number <= TOKIO_LIFO)
        context = tokio_context(config, reader, tls, TOKIO_CURRENT_THREAD);
    if (!context)
        return tokio_set_queue(config, reader, tls, number, queue);

    struct tokio_queues *layout = &config->flavours[is_multi];
    if (number == TOKIO_DEFERRED) {
        __u64 near_id = tls + config->id_tls - 8 * (TOKIO_DEFERRED_NEAR_ID / 2 + 1);

        tokio_read_deferred(config, reader, layout, layout->is_tagged ? context : near_id, queue);
        return true;
    }

    __u64 owner = PEEK(reader, __u64, context + layout->context_owner);
    if (number == TOKIO_REMOTE) {
        __u64 handle = is_multi ? PEEK(reader, __u64, owner + layout->worker_handle) : owner;

        if (layout->inject_head)
            tokio_read_inject(reader, layout, handle, queue);
        else
            tokio_read_deque(config, reader, handle + layout->remote_deque, queue);
        return true;
    }

    __u64 core = PEEK(reader, __u64, context + layout->context_core);
    /* A task without a Core is in block_in_place. A worker that sleeps with no task is parked. */
    if (is_multi && (!core || (reader && is_asleep(reader))) &&
        tokio_is_polling(config, reader, tls) == !core)
        return false;
    core = tokio_remember(tokio_pid(reader), owner, core);
    if (core && number == TOKIO_OWN && is_multi) {
        tokio_read_local(config, reader, PEEK(reader, __u64, core + layout->core_queue), queue);
    } else if (core && number == TOKIO_OWN) {
        tokio_read_deque(config, reader, core + layout->own_deque, queue);
    } else if (core && is_multi) {
        queue->entries = TOKIO_RING(core + layout->core_lifo, 1);
        queue->length = PEEK(reader, __u64, core + layout->core_lifo) != 0;
    }
    return true;
}

__noinline int tokio_queue_here(struct tokio_config *config, __u64 tls, __u32 number,
                                struct queue_snapshot *queue)
{
    return config && queue && tls && tokio_read_queue(config, NULL, tls, number, queue);
}

static __noinline bool tokio_queue_there(struct tokio_config *config, reader_t reader, __u64 tls,
                                         __u32 number, struct queue_snapshot *queue)
{
    return reader && tls && tokio_read_queue(config, reader, tls, number, queue);
}

static __always_inline bool tokio_queue(struct tokio_config *config, reader_t reader,
                                        __u64 thread_pointer, __u32 number,
                                        struct queue_snapshot *queue)
{
    if (reader)
        return tokio_queue_there(config, reader, tokio_locals_there(config, reader, thread_pointer),
                                 number, queue);
    return tokio_queue_here(config, tokio_locals_here(config, thread_pointer), number, queue);
}
