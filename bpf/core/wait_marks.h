/*
 * The lengths of waits in a FIFO queue with running indices. A sample marks one of the fibers that
 * have arrived since the last, and its wait has ended when the head has passed it. Both ends are
 * known only to within a sample, so this times long waits alone.
 */
#pragma once

#include "bpf/core/account.h"

#define ARRIVALS_MAX 0xffff

/* `rests` changes when the worker sleeps for lack of work, and no fiber is queued for it. */
static __always_inline void wait_marks_begin(struct worker *worker, __u64 rests, __u64 weight_ns)
{
    struct worker_queues *queues = &worker->queues;
    __u64 now_ns = bpf_ktime_get_ns(), span_ns = now_ns - queues->sampled_ns;

    queues->span_us = (rests != queues->rests && span_ns > weight_ns ? weight_ns : span_ns) / 1000;
    queues->previous_us = queues->sampled_ns / 1000;
    queues->sampled_ns = now_ns;
    queues->rests = rests;
}

/* Notes where a queue's ends are now. Returns how many fibers have arrived since the last call. */
__noinline __u32 wait_marks_follow(struct worker *worker, __u32 number,
                                   struct queue_snapshot *queue)
{
    if (!worker || !queue)
        return 0;

    struct queue_indices *indices = &worker->queues.indices[number % QUEUES_MAX];
    __u32 head = queue->head + indices->skew;

    if (indices->first && queue->fifo == indices->fifo) {
        __s32 shrunk = indices->tail - head - queue->length;
        bool is_replaced =
            head == indices->head && head + 1 == indices->tail && queue->first != indices->first;

        head += shrunk > 0 ? shrunk : is_replaced;
    }

    __u32 tail = head + queue->length, arrivals = tail - indices->tail;
    bool goes_on = queue->fifo && queue->fifo == indices->fifo && !queue->next_offset &&
                   (__s32)(head - indices->head) >= 0;

    /* Marks from before a break in the indices are never seen to end: see end_mark. */
    *indices = (struct queue_indices){
        queue->fifo, head, tail, goes_on ? indices->head : head, queue->first, head - queue->head};
    return goes_on && queue->length && arrivals <= ARRIVALS_MAX ? arrivals : 0;
}

struct mark_search {
    struct worker *worker;
    struct wait_mark mark;
};

static long place_mark(__u32 slot, struct mark_search *search)
{
    struct wait_mark *mark = &search->worker->queues.marks[slot % WAIT_MARKS];

    if (mark->waits)
        return 0;
    *mark = search->mark;
    search->worker->queues.pending++;
    return 1;
}

/* The more marks are pending, the fewer arrivals get one, and the more each stands for. */
static __always_inline void wait_marks_add(struct worker *worker, struct queue_pass *pass,
                                           __u32 group, __u32 position)
{
    struct worker_queues *queues = &worker->queues;
    __u32 thinning = 1 << (queues->pending / 4 % 16), random = bpf_get_prandom_u32();
    __u32 sharers = pass->queue.sharers ?: 1;
    __u32 waits = (pass->arrivals * thinning + (random >> 16) % sharers) / sharers;
    __u32 age_us = (2ULL * (pass->queue.length - position) - 1) * queues->span_us /
                   (2 * (pass->arrivals ?: 1));
    __u32 index = queues->indices[pass->number % QUEUES_MAX].head + position;
    struct mark_search search = {worker,
                                 {queues->sampled_ns / 1000 - age_us, index, group,
                                  waits < 0xffff ? waits : 0xffff, pass->number}};

    if (group && waits && random % thinning == 0)
        bpf_loop(WAIT_MARKS, place_mark, &search, 0);
}

static long end_mark(__u32 slot, struct mark_search *search)
{
    struct worker *worker = search->worker;
    struct wait_mark *mark = &worker->queues.marks[slot % WAIT_MARKS];
    struct queue_indices *indices = &worker->queues.indices[mark->queue % QUEUES_MAX];

    if (!mark->waits || mark->index - indices->head < indices->tail - indices->head)
        return 0;

    /* The head is taken to have moved at an even pace since the sample before. */
    __u32 ahead = mark->index - indices->last_head, moved = indices->head - indices->last_head;
    if (ahead < moved) {
        __u32 end_us =
            worker->queues.previous_us + (2ULL * ahead + 1) * worker->queues.span_us / (2 * moved);

        account_histogram(worker, mark->group, HISTOGRAM_QUEUED,
                          (__u64)(__u32)(end_us - mark->since_us) * 1000, mark->waits);
    }
    mark->waits = 0;
    worker->queues.pending--;
    return 0;
}

__noinline int wait_marks_end(struct worker *worker)
{
    struct mark_search search = {.worker = worker};

    if (worker && worker->queues.pending)
        bpf_loop(WAIT_MARKS, end_mark, &search, 0);
    return 0;
}
