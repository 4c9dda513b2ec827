/* What a Crystal thread is running, from its memory. An id and a ref are both a Fiber's address. */
#pragma once

#include "bpf/core/adapter.h"
#include "bpf/core/name_read.h"
#include "bpf/core/trace.h"

#define CRYSTAL_QUEUE_MAX (1 << 24)
#define CRYSTAL_DOUBTED_SAMPLES 16

struct crystal_call {
    __u64 sp; /* at its entry; 0 if none is under way */
    __u64 clock_ns, traps_ns;
    struct call call;
};

/* Our task-local storage for a thread. */
struct crystal_notes {
    /* As they were at the last sample. */
    __u32 loop_time, queue_start;
    __u32 calm_samples; /* since the queue's start last moved by more than 1 between two */

    __u32 sharers; /* of its context's queue */
    __u64 recount_ns;
    struct crystal_recount {
        __u64 next, global; /* the thread to look at, and that queue */
        __u32 sharers;
    } recount;

    /* For traces. */
    __u64 probes_ns, traps_ns;     /* what all hits so far have cost it, and the calibrated part */
    __u64 timeout_ns, has_timeout; /* of the last timer that it set */
    struct crystal_call heap, enqueue, loop;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct crystal_notes);
} crystal_notes SEC(".maps");

static __always_inline struct crystal_notes *crystal_notes_of(struct task_struct *task)
{
    return bpf_task_storage_get(&crystal_notes, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline struct crystal_notes *crystal_own_notes(void)
{
    return crystal_notes_of(bpf_get_current_task_btf());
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

/* The polling event loop waits for ever or not at all. */
static __always_inline bool crystal_is_polling(struct pt_regs *regs, bool may_wait)
{
    __u64 call = SAVED_SYSCALL(regs);

    if (!SYSCALL_IS_EPOLL_WAIT(call))
        return false;

    int timeout = SAVED_SYSCALL_ARG4(regs);
    return timeout == 0 || (may_wait && timeout == -1);
}

static __always_inline __u64 crystal_first_fiber(struct crystal_config *config, reader_t reader)
{
    return CRYSTAL_FIELD(reader, __u64, PEEK(reader, __u64, config->fibers), config->list_head);
}

/* Each thread begins on a fiber with the same empty proc. Only the first is the program's. */
static __always_inline bool crystal_is_threads_own(struct crystal_config *config, reader_t reader,
                                                   __u64 fiber)
{
    __u64 first = crystal_first_fiber(config, reader);

    return fiber != first && PEEK(reader, __u64, fiber + config->fiber_proc) ==
                                 PEEK(reader, __u64, first + config->fiber_proc);
}

/* The monitor takes the scheduler from a thread that is long in Fiber.syscall. Any other with none
 * is on the fiber that it began with, or waits in the pool. */
static __always_inline __u32 crystal_unscheduled_activity(struct crystal_config *config,
                                                          reader_t reader, __u64 fiber,
                                                          struct pt_regs *regs)
{
    __u64 call = SAVED_SYSCALL(regs);

    return call == SYSCALL_FUTEX || call == -1ULL || crystal_is_threads_own(config, reader, fiber)
               ? CRYSTAL_SCHEDULES
               : CRYSTAL_RUNS_ALONE;
}

/* `regs` are the thread's saved ones. */
static __always_inline __u32 crystal_activity(struct crystal_config *config, reader_t reader,
                                              __u64 thread, __u64 fiber, struct pt_regs *regs)
{
    struct crystal_contexts *contexts = &config->contexts;

    if (config->to_event_base.fields[0])
        return CRYSTAL_FIELD(reader, __u32, crystal_follow(reader, thread, &config->to_event_base),
                             config->base_running_loop)
                   ? CRYSTAL_HOSTS_LOOP
                   : CRYSTAL_RUNS;
    if (!contexts->thread_scheduler)
        return crystal_is_polling(regs, true) ? CRYSTAL_HOSTS_LOOP : CRYSTAL_RUNS;

    __u64 scheduler = PEEK(reader, __u64, thread + contexts->thread_scheduler);
    if (!scheduler)
        return crystal_unscheduled_activity(config, reader, fiber, regs);
    if (PEEK(reader, __u64, scheduler + contexts->scheduler_loop_fiber) == fiber)
        return CRYSTAL_SCHEDULES;
    if (PEEK(reader, __u64, scheduler + contexts->isolated_fiber) == fiber)
        return PEEK(reader, __u8, scheduler + contexts->isolated_waiting) ? CRYSTAL_HOSTS_LOOP
                                                                          : CRYSTAL_RUNS_ALONE;
    if (crystal_is_polling(regs, false))
        return CRYSTAL_HOSTS_LOOP;
    return contexts->scheduler_syscall &&
                   PEEK(reader, __u8, scheduler + contexts->scheduler_syscall) & 1
               ? CRYSTAL_RUNS_ALONE
               : CRYSTAL_RUNS;
}

/* @current is set before the switch, and stays while the event loop waits on that fiber's stack. */
static __always_inline void crystal_current(struct crystal_config *config, reader_t reader,
                                            __u64 tls, struct fiber_snapshot *snapshot)
{
    __u64 thread = crystal_thread(config, reader, tls);
    __u64 fiber = crystal_follow(reader, thread, &config->to_current);

    if (!fiber || crystal_is_suspended(config, reader, fiber) ||
        !crystal_is_alive(config, reader, fiber))
        return;

    __u32 activity =
        crystal_activity(config, reader, thread, fiber,
                         (struct pt_regs *)bpf_task_pt_regs(reader ?: bpf_get_current_task_btf()));
    if (activity <= CRYSTAL_RUNS_ALONE)
        *snapshot = (struct fiber_snapshot){
            fiber, fiber, .phase = activity == CRYSTAL_RUNS ? PHASE_CPU : PHASE_SYSCALL};
}

/* The thread's Parallel::Scheduler; 0 if it has none, or an isolated context in its place. */
static __always_inline __u64 crystal_scheduler(struct crystal_config *config, reader_t reader,
                                               __u64 thread)
{
    __u64 scheduler = CRYSTAL_FIELD(reader, __u64, thread, config->contexts.thread_scheduler);

    return scheduler && PEEK(reader, __u64, scheduler + config->contexts.isolated_fiber) !=
                            crystal_follow(reader, thread, &config->to_current)
               ? scheduler
               : 0;
}

static __always_inline __u64 crystal_global_queue(struct crystal_config *config, reader_t reader,
                                                  __u64 scheduler)
{
    return CRYSTAL_FIELD(reader, __u64, scheduler, config->contexts.scheduler_global_queue);
}

/* The thread's run queue: a Runnables or a Deque. */
static __always_inline __u64 crystal_queue(struct crystal_config *config, reader_t reader,
                                           __u64 thread)
{
    if (!config->contexts.thread_scheduler)
        return crystal_follow(reader, thread, &config->to_queue);
    return CRYSTAL_FIELD(reader, __u64, crystal_scheduler(config, reader, thread),
                         config->contexts.scheduler_queue);
}

static __always_inline __u32 crystal_queue_length(struct crystal_config *config, reader_t reader,
                                                  __u64 queue)
{
    if (!config->contexts.thread_scheduler)
        return PEEK(reader, __u32, queue + config->deque_size);

    __u32 head = PEEK(reader, __u32, queue + config->contexts.queue_head);
    __u32 length = PEEK(reader, __u32, queue + config->contexts.queue_tail) - head;
    return length < CRYSTAL_RING_SIZE ? length : CRYSTAL_RING_SIZE;
}

/*
 * Crystal::Scheduler counts no slices. The time of the event loop's last run tells most of them
 * apart. Fibers that only wake each other move nothing but the Deque's start index, which soon
 * wraps. So at first, and whenever that index moves by more than 1 between samples, the next
 * CRYSTAL_DOUBTED_SAMPLES samples are each taken to be in a new slice.
 */
__noinline __u64 crystal_slice_mark(struct crystal_config *config, __u64 thread, __u64 queue)
{
    struct crystal_notes *notes = crystal_own_notes();
    if (!config || !notes)
        return bpf_ktime_get_ns();

    __u32 start = PEEK(NULL, __u32, queue + config->deque_start);
    __u32 capacity = PEEK(NULL, __u32, queue + config->deque_capacity);
    __u32 loop_time =
        config->to_event_base.fields[0]
            ? CRYSTAL_FIELD(NULL, __u32, crystal_follow(NULL, thread, &config->to_event_base),
                            config->base_microseconds)
            : 0;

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
                                            __u64 tls, struct worker_snapshot *view)
{
    __u64 thread = crystal_thread(config, reader, tls);

    if (reader) {
        __u64 queue = crystal_queue(config, reader, thread);
        __u32 length = queue ? crystal_queue_length(config, reader, queue) : -1;
        __u64 global =
            config->contexts.thread_scheduler
                ? crystal_global_queue(config, reader, crystal_scheduler(config, reader, thread))
                : 0;

        /* Only a sample knows the worker's part of a shared queue. */
        if (length <= CRYSTAL_QUEUE_MAX &&
            !CRYSTAL_FIELD(reader, __u64, global, config->contexts.global_head))
            view->queue_len = length;
    } else if (config->contexts.thread_scheduler) {
        __u64 scheduler = crystal_scheduler(config, NULL, thread);

        /* An isolated fiber's slice ends when its thread goes to sleep. */
        view->mark = scheduler ? PEEK(NULL, __u32, scheduler + config->contexts.scheduler_tick)
                               : bpf_get_current_task_btf()->nvcsw;
    } else {
        __u64 queue = crystal_queue(config, NULL, thread);

        if (queue)
            view->mark = crystal_slice_mark(config, thread, queue) + view->rests;
    }
}

/* A Proc is the address of its code, and then that of its closure. */
static __always_inline __u64 crystal_block(struct crystal_config *config, reader_t reader,
                                           __u64 fiber)
{
    __u64 block = CRYSTAL_FIELD(reader, __u64, fiber, config->fiber_proc);

    for (int i = 0; i < CRYSTAL_WRAPPERS_MAX && config->wrappers[i].block; i++) {
        if (block == config->wrappers[i].block)
            return CRYSTAL_FIELD(reader, __u64, PEEK(reader, __u64, fiber + config->fiber_proc + 8),
                                 config->wrappers[i].closure_block);
    }
    return block;
}

/* A fiber with no name goes by its block, whose symbol tells where it was spawned. */
static __always_inline void crystal_group_key(struct crystal_config *config, reader_t reader,
                                              __u64 ref, struct group_key *key)
{
    __u64 name = CRYSTAL_FIELD(reader, __u64, ref, config->fiber_name);
    __u64 size = CRYSTAL_FIELD(reader, __u32, name, config->string_size);

    if (key->address == (name | CRYSTAL_STRING))
        return;
    key->address = 0;
    if (!name)
        key->address = crystal_block(config, reader, ref);
    /* A literal's page may never have been touched, and a probe cannot bring it in. */
    else if (!size || !name_read(reader, key, name + config->string_bytes, size, FOLD_UTF8))
        key->address = name | CRYSTAL_STRING;
}
