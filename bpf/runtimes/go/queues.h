/* The run queues that an m takes goroutines from. */
#pragma once

#include "bpf/runtimes/go/memory.h"

enum go_queue_number {
    GO_QUEUE_LOCAL,  /* the P's ring, and after that its runnext */
    GO_QUEUE_GLOBAL, /* sched.runq */
    GO_QUEUE_LOCKED, /* the goroutine that is locked to an m which is being woken for it */
};

/* In `entries`: the rest is the address of a P, and the queue's last goroutine is its runnext. */
#define GO_HAS_RUNNEXT 1

/* The P that an m has, is being woken with, or has left for a system call; or 0. */
static __always_inline __u64 go_p(struct go_config *config, reader_t reader, __u64 m)
{
    __u64 p = PEEK(reader, __u64, m + config->m_p) ?: PEEK(reader, __u64, m + config->m_nextp);

    if (p)
        return p;
    p = PEEK(reader, __u64, m + config->m_oldp);
    /* Whoever takes the P away moves its syscalltick. */
    return p && PEEK(reader, __u32, p + config->p_syscalltick) ==
                       PEEK(reader, __u32, m + config->m_syscalltick)
               ? p
               : 0;
}

/* The m that stops the world stands for all stopped Ps, which have none. 0 if the pick runs. */
static __always_inline __u64 go_pick_stopped_p(struct go_config *config, reader_t reader,
                                               struct queue_snapshot *queue)
{
    __u32 count = PEEK(reader, __u32, config->allp + 8);
    __u64 slot = PEEK(reader, __u64, config->allp) + 8ULL * (bpf_get_prandom_u32() % (count ?: 1));
    __u64 p = PEEK(reader, __u64, slot);

    queue->multiple = count;
    return count <= GO_PROCS_MAX && PEEK(reader, __u32, p + config->p_status) == GO_P_STOPPED ? p
                                                                                              : 0;
}

static __always_inline void go_local_queue(struct go_config *config, reader_t reader, __u64 p,
                                           struct queue_snapshot *queue)
{
    __u32 has_runnext = PEEK(reader, __u64, p + config->p_runnext) != 0;

    queue->head = PEEK(reader, __u32, p + config->p_runqhead);
    queue->entries = p + has_runnext * GO_HAS_RUNNEXT;

    __u32 length = PEEK(reader, __u32, p + config->p_runqtail) - queue->head;
    if (length <= GO_RUNQ_SIZE)
        queue->length = length + has_runnext;
}

static __always_inline void go_global_queue(struct go_config *config, reader_t reader,
                                            struct queue_snapshot *queue)
{
    __u32 length = PEEK(reader, __u32, config->sched_runq + GO_RUNQ_LENGTH_OFFSET);

    if (!length)
        return;
    queue->sharers =
        PEEK(reader, __u32, config->allp + 8) - PEEK(reader, __u32, config->sched_npidle);
    queue->entries = PEEK(reader, __u64, config->sched_runq);
    queue->next_offset = config->g_schedlink;
    if (queue->entries && queue->sharers <= GO_PROCS_MAX)
        queue->length = length;
}

static __always_inline bool go_queue(struct go_config *config, reader_t reader, __u64 tls,
                                     __u32 number, struct queue_snapshot *queue)
{
    __u64 m = number <= GO_QUEUE_LOCKED ? go_m(config, reader, tls) : 0;

    if (m && number == GO_QUEUE_LOCKED) {
        if (!PEEK(reader, __u64, m + config->m_nextp))
            return false;
        queue->entries = PEEK(reader, __u64, m + config->m_lockedg);
        queue->next_offset = config->g_schedlink;
        queue->length = queue->entries != 0;
        return true;
    }

    __u64 p = m ? go_p(config, reader, m) : 0;
    if (!p)
        return false;
    if (PEEK(reader, __u32, p + config->p_status) == GO_P_STOPPED)
        p = go_pick_stopped_p(config, reader, queue);
    if (p && number == GO_QUEUE_LOCAL)
        go_local_queue(config, reader, p, queue);
    else if (p)
        go_global_queue(config, reader, queue);
    return true;
}

static __always_inline __u64 go_queued(struct go_config *config, reader_t reader,
                                       struct queue_snapshot *queue, __u32 position)
{
    __u64 p = queue->entries & ~GO_HAS_RUNNEXT;
    bool is_runnext = queue->entries & GO_HAS_RUNNEXT && position == queue->length - 1;

    return PEEK(reader, __u64,
                p + (is_runnext ? config->p_runnext
                                : config->p_runq + 8 * ((queue->head + position) % GO_RUNQ_SIZE)));
}
