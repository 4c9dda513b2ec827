/*
 * Queued time from samples of the run queues. By Little's law, the time integral of a queue's
 * length is the sum of its waits. So a sample that stands for `weight` adds weight * length, which
 * is divided among the groups of a few fibers picked at random.
 */
#pragma once

#include "bpf/core/fibers.h"
#include "bpf/core/wait_marks.h"

#define ARRAY_PICKS 2
#define LIST_PICKS 4
#define SCAN_PICKS 8 /* an off-CPU scan is rarer than a sample, and costs the target nothing */
/* A linked list is walked this far for each timer sample, on average. A longer one is walked less
 * often, with a pick for each such stretch. Its first WALK_MAX fibers stand for the rest. */
#define WALK_STEPS 16
#define WALK_MAX 512
#define EWMA_NS (1 << 27)
#define QUEUE_LENGTH_BITS 24
#define PASS_STEPS (QUEUES_MAX * (SCAN_PICKS + 2) + WALK_MAX / WALK_STEPS)

struct queue_sample {
    struct target *target;
    struct worker *worker;
    reader_t reader;
    __u64 tls, weight_ns;
};

static __always_inline __u32 walk_span(struct queue_snapshot *queue)
{
    return queue->next_offset && queue->length > WALK_MAX ? WALK_MAX : queue->length;
}

/* Adds up the queue that has just been read, and decides how many fibers to pick from it. */
__noinline int queue_plan(struct worker *worker, struct queue_pass *pass, __u64 weight_ns)
{
    if (!worker || !pass)
        return 0;

    struct queue_snapshot *queue = &pass->queue;
    if (queue->length >> QUEUE_LENGTH_BITS)
        *queue = (struct queue_snapshot){0};

    __u64 fibers = (__u64)queue->length * (queue->multiple ?: 1), sharers = queue->sharers ?: 1;
    __u64 queued_ns = weight_ns * fibers / sharers, span = walk_span(queue);
    __u32 picks = pass->is_scan ? SCAN_PICKS : queue->next_offset ? LIST_PICKS : ARRAY_PICKS;

    pass->total_ns += queued_ns;
    *(queue->multiple > 1 ? &pass->picked_fibers : &pass->fibers) +=
        (fibers + sharers - 1) / sharers;
    if (pass->skips_marks)
        queue->fifo = 0;
    pass->arrivals = wait_marks_follow(worker, pass->number, queue);
    if (queue->next_offset && span > WALK_STEPS && !pass->is_scan) {
        worker->queues.walk_credit += (WALK_STEPS << 16) / span;
        queued_ns = queued_ns * span / WALK_STEPS;
        if (picks < span / WALK_STEPS)
            picks = span / WALK_STEPS;
        picks = worker->queues.walk_credit >> 16 ? picks : 0;
        worker->queues.walk_credit &= 0xffff;
    }
    pass->picks = picks < span ? picks : span;
    pass->pick_ns = queued_ns / (pass->picks ?: 1);
    pass->picked = pass->position = 0;
    return 0;
}

struct queue_walk {
    struct queue_pass *pass;
    reader_t reader;
};

/* If the list has become shorter meanwhile, the walk ends at its last fiber. */
static __always_inline long queue_walk_step(__u32 step, struct queue_walk *walk, reader_t reader)
{
    struct queue_snapshot *queue = &walk->pass->queue;
    __u64 next = PEEK(reader, __u64, queue->entries + queue->next_offset);

    if (next)
        queue->entries = next;
    return !next;
}

READER_CALLBACKS(queue_walk_step, struct queue_walk)

/* The queue is cut into as many ranges as there are picks, with one at random from each. */
__noinline __u32 queue_next_position(struct queue_pass *pass)
{
    if (!pass)
        return 0;
    /* The arrivals are the last to have joined, and some may have left already. */
    if (pass->picked == pass->picks)
        return pass->queue.length - 1 - bpf_get_prandom_u32() % (pass->arrivals ?: 1);

    __u64 span = walk_span(&pass->queue);
    return (pass->picked * span + bpf_get_prandom_u32() % (span ?: 1)) / (pass->picks ?: 1);
}

__noinline int queue_count_pick(struct worker *worker, struct queue_pass *pass, __u32 group,
                                __u32 position)
{
    if (!worker || !pass)
        return 0;
    if (pass->picked == pass->picks) {
        wait_marks_add(worker, pass, group, position);
        pass->arrivals = 0;
        return 0;
    }
    pass->picked++;
    if (!group)
        return 0;

    /* The variance is the square of all that a sample gives the group: (n + 1)^2 - n^2 = 2n + 1. If
     * the worker has stood still since the last, only the luck of the picks is left. The
     * many picks of a long walk count as those of the samples that it stands for. */
    __u32 earlier = pass->goes_on ? 0 : pass->picks_by_group[group % PICK_COUNTERS]++;
    if (pass->queue.next_offset && !pass->is_scan)
        earlier %= LIST_PICKS;
    account_count(worker, group, 0, COUNT_QUEUED_NS, pass->pick_ns);
    account_count(worker, group, 0, COUNT_QUEUED_SQUARES,
                  (2 * earlier + 1) * sample_square(pass->pick_ns));
    return 0;
}

/* Reads the next queue, or takes the next pick from this one. */
static __always_inline long queue_step(__u32 step, struct queue_sample *sample, reader_t reader)
{
    struct queue_pass *pass = &sample->worker->queues.passes[reader != NULL];

    if (pass->picked == pass->picks && !pass->arrivals) {
        __builtin_memset(&pass->queue, 0, __builtin_offsetof(struct queue_snapshot, kept));
        if (++pass->number >= QUEUES_MAX ||
            !runtime_queue(sample->target, reader, sample->tls, pass->number, &pass->queue))
            return 1;
        queue_plan(sample->worker, pass, sample->weight_ns);
        return 0;
    }

    __u32 position = queue_next_position(pass), group = 0;
    __u64 ref = 0;
    if (pass->queue.next_offset) {
        struct queue_walk walk = {pass, reader};

        READER_LOOP(reader, (position - pass->position) % WALK_MAX, queue_walk_step, &walk);
        pass->position = position;
        ref = pass->queue.entries;
    } else if (position < pass->queue.length) {
        ref = runtime_queued(sample->target, reader, &pass->queue, position);
    }
    if (ref)
        group = reader ? read_group_there(sample->target, reader, ref, 0)
                       : read_group_here(sample->target, ref, 0);
    queue_count_pick(sample->worker, pass, group, position);
    return 0;
}

READER_CALLBACKS(queue_step, struct queue_sample)

/* One queue picked at random says little about them all, so that part is a recent mean. */
__noinline __u32 queues_length(struct worker *worker, struct queue_pass *pass, __u64 weight_ns)
{
    if (!worker || !pass)
        return 0;

    __u64 new = weight_ns < EWMA_NS && pass->number ? weight_ns : EWMA_NS;
    worker->queues.picked_fibers =
        (worker->queues.picked_fibers * (EWMA_NS - new) + 16 * new * pass->picked_fibers) / EWMA_NS;
    return pass->fibers + worker->queues.picked_fibers / 16;
}

/* Samples the queues of a thread's worker. Returns the time that fibers were queued for it. */
static __always_inline __u64 queues_sample(struct target *target, struct worker *worker,
                                           reader_t reader, __u64 weight_ns, bool goes_on)
{
    if (!runtime_ops.queue || !target->settings.shows_queues)
        return 0;

    struct task_struct *task = reader ?: bpf_get_current_task_btf();
    struct queue_sample sample = {target, worker, reader, thread_pointer(task), weight_ns};
    struct queue_pass *pass = &worker->queues.passes[reader != NULL];

    *pass = (struct queue_pass){.number = -1,
                                .is_scan = reader != NULL,
                                .goes_on = goes_on,
                                .skips_marks = target->settings.shows_ready &&
                                               target->window.probing == PROBING_EXACT};
    wait_marks_begin(worker, task->nvcsw - worker->sched.sleeps_in_slices, weight_ns);
    READER_LOOP(reader, PASS_STEPS, queue_step, &sample);
    wait_marks_end(worker);
    if (pass->number)
        worker->news.is_worker = true;
    if (pass->number || worker->news.queue_len > 0)
        worker->news.queue_len = queues_length(worker, pass, weight_ns);
    /* A thread that has shown queues, and now shows none, was read while its objects moved. */
    if (pass->queue.has_unread && (pass->number || worker->news.queue_len < 0))
        target->news.unread_queue_ns = worker->queues.sampled_ns;
    return pass->total_ns;
}

__noinline __u64 queues_sample_here(struct target *target, struct worker *worker, __u64 weight_ns)
{
    return target && worker ? queues_sample(target, worker, NULL, weight_ns, false) : 0;
}
