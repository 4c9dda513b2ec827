/* The run queues: a Deque for each thread, or a Runnables for each and one list for its context. */
#pragma once

#include "bpf/runtimes/crystal/threads.h"

#define CRYSTAL_THREADS_MAX 1024
/* Counting the sharers takes a few reads for each thread, so a count is kept this long for each. */
#define CRYSTAL_RECOUNT_NS 1000000ULL

/* A scheduler that lacks work sleeps on a fiber of its own. */
static __always_inline bool crystal_is_awake(struct crystal_config *config, reader_t reader,
                                             __u64 thread, __u64 scheduler, __u32 task_state)
{
    return task_state == 0 ||
           PEEK(reader, __u64, scheduler + config->contexts.scheduler_loop_fiber) !=
               crystal_follow(reader, thread, &config->to_current);
}

/* The count is in the notes: the verifier of Linux 6.12 would follow each value on the stack. */
struct crystal_sharers {
    struct crystal_config *config;
    reader_t reader;
    struct crystal_notes *notes;
};

static __always_inline long crystal_count_sharer(__u32 i, struct crystal_sharers *sharers,
                                                 reader_t reader)
{
    struct crystal_config *config = sharers->config;
    struct crystal_notes *notes = sharers->notes;
    struct list_head *node = (void *)notes->recount.next;
    struct task_struct *task =
        (void *)node - bpf_core_field_offset(struct task_struct, thread_node);
    __u64 thread = crystal_thread(config, reader, distant_thread_pointer(task));
    __u64 scheduler = crystal_scheduler(config, reader, thread);

    if (crystal_global_queue(config, reader, scheduler) == notes->recount.global &&
        crystal_is_awake(config, reader, thread, scheduler, BPF_CORE_READ(task, __state)))
        notes->recount.sharers++;
    notes->recount.next = (__u64)BPF_CORE_READ(node, next);
    return 0;
}

READER_CALLBACKS(crystal_count_sharer, struct crystal_sharers)

/* A context keeps no count of its schedulers that are awake. */
static __always_inline __u32 crystal_sharers(struct crystal_config *config, reader_t reader,
                                             __u64 global)
{
    struct task_struct *task = reader ?: bpf_get_current_task_btf();
    struct crystal_notes *notes = crystal_notes_of(task);

    if (!notes)
        return 0;
    if (bpf_ktime_get_ns() > notes->recount_ns) {
        struct crystal_sharers sharers = {config, reader, notes};
        __u32 threads = task->signal->nr_threads;

        notes->recount = (struct crystal_recount){(__u64)task->signal->thread_head.next, global, 0};
        READER_LOOP(reader, threads < CRYSTAL_THREADS_MAX ? threads : CRYSTAL_THREADS_MAX,
                    crystal_count_sharer, &sharers);
        notes->sharers = notes->recount.sharers ?: 1;
        notes->recount_ns = bpf_ktime_get_ns() + threads * CRYSTAL_RECOUNT_NS;
    }
    return notes->sharers;
}

static __always_inline bool crystal_context_queue(struct crystal_config *config, reader_t reader,
                                                  __u64 thread, __u32 number,
                                                  struct queue_snapshot *queue)
{
    struct crystal_contexts *contexts = &config->contexts;
    __u64 scheduler = crystal_scheduler(config, reader, thread);

    if (!scheduler ||
        (reader && !crystal_is_awake(config, reader, thread, scheduler, reader->__state)))
        return false;

    __u64 global = crystal_global_queue(config, reader, scheduler);
    __u32 shared = CRYSTAL_FIELD(reader, __u32, global, contexts->global_size);
    if (number == 0) {
        queue->entries = PEEK(reader, __u64, scheduler + contexts->scheduler_queue);
        queue->head = PEEK(reader, __u32, queue->entries + contexts->queue_head);
        queue->length = crystal_queue_length(config, reader, queue->entries);
        /* While the shared queue is in use, this one may hold only a part of each wait. */
        queue->fifo = shared ? 0 : queue->entries >> 4 | 1;
        return true;
    }
    if (!shared)
        return false;
    queue->sharers = crystal_sharers(config, reader, global);
    queue->entries = PEEK(reader, __u64, global + contexts->global_head);
    queue->length = queue->sharers && queue->entries ? shared : 0;
    queue->next_offset = contexts->fiber_list_next;
    return true;
}

static __always_inline bool crystal_run_queue(struct crystal_config *config, reader_t reader,
                                              __u64 tls, __u32 number, struct queue_snapshot *queue)
{
    if (number > (config->contexts.thread_scheduler != 0))
        return false;

    __u64 thread = crystal_thread(config, reader, tls);
    if (config->contexts.thread_scheduler)
        return crystal_context_queue(config, reader, thread, number, queue);

    /* A Deque's start wraps too soon to count the fibers that have left. */
    queue->entries = crystal_follow(reader, thread, &config->to_queue);
    queue->length = CRYSTAL_FIELD(reader, __u32, queue->entries, config->deque_size);
    return queue->length != 0;
}

static __always_inline __u64 crystal_queued(struct crystal_config *config, reader_t reader,
                                            struct queue_snapshot *queue, __u32 position)
{
    if (config->contexts.thread_scheduler)
        return PEEK(reader, __u64,
                    queue->entries + config->contexts.queue_buffer +
                        8ULL * ((queue->head + position) % CRYSTAL_RING_SIZE));

    __u32 at = PEEK(reader, __u32, queue->entries + config->deque_start) + position;
    at %= PEEK(reader, __u32, queue->entries + config->deque_capacity) ?: 1;
    return CRYSTAL_FIELD(reader, __u64, PEEK(reader, __u64, queue->entries + config->deque_buffer),
                         8ULL * at);
}
