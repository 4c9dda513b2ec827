/* What a Crystal thread is running, from its memory. An id and a ref are both a Fiber's address. */
#pragma once

#include "bpf/adapter.h"
#include "bpf/name_read.h"
#include "bpf/trace.h"

#define CRYSTAL_QUEUE_MAX (1 << 24)
#define CRYSTAL_DOUBTED_SAMPLES 16

struct crystal_call {
    __u64 sp; /* at its entry; 0 if none is under way */
    __u64 clock_ns, traps_ns;
    struct call call;
};

/* What we keep about a thread. */
struct crystal_notes {
    /* The last sample's. */
    __u32 loop_time, queue_start;
    __u32 calm_samples; /* since the queue was last seen to outrun them */

    /* For traces. */
    __u64 probes_ns, traps_ns;     /* what all hits so far have cost it, and the calibrated part */
    __u64 timeout_ns, has_timeout; /* of its last event_add */
    struct crystal_call heap, enqueue, loop;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct crystal_notes);
} crystal_notes SEC(".maps");

static __always_inline struct crystal_notes *crystal_own_notes(void)
{
    return bpf_task_storage_get(&crystal_notes, bpf_get_current_task_btf(), NULL,
                                BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* 0 if there is no object. A read that faults would cost many times one that does not. */
#define CRYSTAL_FIELD(reader, type, object, offset)           \
    ({                                                        \
        __u64 object_ = (object);                             \
        object_ ? PEEK(reader, type, object_ + (offset)) : 0; \
    })

static __always_inline __u64 crystal_thread(struct crystal_config *config, reader_t reader,
                                            __u64 tls)
{
    return PEEK(reader, __u64, tls + config->tls_offset);
}

static __always_inline __u64 crystal_follow(reader_t reader, __u64 object,
                                            struct crystal_path *path)
{
    for (int i = 0; i < CRYSTAL_PATH_MAX && object && path->fields[i]; i++)
        object = PEEK(reader, __u64, object + path->fields[i]);
    return object;
}

static __always_inline bool crystal_is_in_loop(struct crystal_config *config, reader_t reader,
                                               __u64 thread)
{
    return CRYSTAL_FIELD(reader, __u32, crystal_follow(reader, thread, &config->to_event_base),
                         config->base_running_loop);
}

static __always_inline bool crystal_is_alive(struct crystal_config *config, reader_t reader,
                                             __u64 fiber)
{
    return PEEK(reader, __u8, fiber + config->fiber_alive) == 1;
}

static __always_inline bool crystal_is_suspended(struct crystal_config *config, reader_t reader,
                                                 __u64 fiber)
{
    return PEEK(reader, __u32, fiber + config->fiber_resumable) == 1;
}

/* Fiber#makecontext leaves the fiber itself where a switch saves the address of its context. */
static __always_inline bool crystal_is_new(struct crystal_config *config, reader_t reader,
                                           __u64 fiber)
{
    __u64 top = PEEK(reader, __u64, fiber + config->fiber_stack_top);

    return crystal_is_suspended(config, reader, fiber) &&
           PEEK(reader, __u64, top + config->saved_argument) == fiber;
}

/* @current is set before the switch, and stays while the event loop waits on that fiber's stack. */
static __always_inline void crystal_current(struct crystal_config *config, reader_t reader,
                                            __u64 tls, struct sighting *sighting)
{
    __u64 thread = crystal_thread(config, reader, tls);
    __u64 fiber = crystal_follow(reader, thread, &config->to_current);

    if (fiber && !crystal_is_in_loop(config, reader, thread) &&
        !crystal_is_suspended(config, reader, fiber) && crystal_is_alive(config, reader, fiber))
        *sighting = (struct sighting){fiber, fiber, PHASE_CPU};
}

/*
 * Crystal counts no slices. The time of the event loop's last run tells most of them apart. Fibers
 * that only wake each other move nothing but the start of the queue, which soon comes round again:
 * at first, and once that is seen to outrun the samples, a few are taken to meet new slices.
 */
__noinline __u64 crystal_slice_mark(struct crystal_config *config, __u64 thread, __u64 queue)
{
    struct crystal_notes *notes = crystal_own_notes();
    if (!config || !notes)
        return bpf_ktime_get_ns();

    __u32 start = PEEK(NULL, __u32, queue + config->deque_start);
    __u32 capacity = PEEK(NULL, __u32, queue + config->deque_capacity);
    __u32 loop_time =
        CRYSTAL_FIELD(NULL, __u32, crystal_follow(NULL, thread, &config->to_event_base),
                      config->base_microseconds);

    if (loop_time == notes->loop_time && capacity &&
        (start + capacity - notes->queue_start) % capacity > 1)
        notes->calm_samples = 0;
    else if (notes->calm_samples < CRYSTAL_DOUBTED_SAMPLES)
        notes->calm_samples++;
    notes->loop_time = loop_time;
    notes->queue_start = start;
    return notes->calm_samples < CRYSTAL_DOUBTED_SAMPLES ? bpf_ktime_get_ns()
                                                         : (__u64)start << 32 | loop_time;
}

static __always_inline void crystal_inspect(struct crystal_config *config, reader_t reader,
                                            __u64 tls, struct worker_view *view)
{
    __u64 thread = crystal_thread(config, reader, tls);
    __u64 queue = crystal_follow(reader, thread, &config->to_queue);

    if (!queue)
        return;
    if (!reader) {
        view->mark = crystal_slice_mark(config, thread, queue);
        return;
    }

    __u32 length = PEEK(reader, __u32, queue + config->deque_size);
    if (length <= CRYSTAL_QUEUE_MAX)
        view->queue_len = length;
}

/* A fiber with no name goes by its block, whose symbol tells where it was spawned. */
static __always_inline void crystal_group_key(struct crystal_config *config, reader_t reader,
                                              __u64 ref, struct group_key *key)
{
    __u64 name = CRYSTAL_FIELD(reader, __u64, ref, config->fiber_name);
    __u64 size = CRYSTAL_FIELD(reader, __u32, name, config->string_size);

    if (!name)
        key->address = CRYSTAL_FIELD(reader, __u64, ref, config->fiber_proc);
    /* A literal's page may never have been touched, and a probe cannot bring it in. */
    else if (!size || !name_read(reader, key, name + config->string_bytes, size, FOLD_UTF8))
        key->address = name | CRYSTAL_STRING;
}
