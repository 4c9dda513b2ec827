/* The BPF half of the Tokio adapter. A ref is the address of a task's header. */

#include "bpf/core/hit.h"
#include "bpf/runtimes/tokio/queues.h"

static __always_inline void tokio_inspect(struct tokio_config *config, reader_t reader, __u64 tls,
                                          struct worker_snapshot *view)
{
    if (!reader)
        view->mark = tokio_mark(config, tokio_locals_here(config, tls));
}

/* 0 unless the task's future is boxed. */
__noinline __u32 tokio_boxed_offset(struct tokio_config *config, __u64 vtable)
{
    for (int i = 0; config && i < TOKIO_BOXED_TYPES_MAX && config->boxed_types[i].type; i++) {
        if (config->boxed_types[i].type == (__u32)(vtable - config->first_vtable + 1))
            return config->boxed_types[i].offset;
    }
    return 0;
}

static __always_inline void tokio_group_key(struct tokio_config *config, reader_t reader,
                                            __u64 header, struct group_key *key)
{
    peek(reader, &key->address, sizeof key->address, TOKIO_VTABLE_OF(header));

    __u32 offset = tokio_boxed_offset(config, key->address);
    /* The output takes the future's place. */
    if (!offset || PEEK(reader, __u64, header) & TOKIO_COMPLETE)
        return;

    __u64 future = PEEK(reader, __u64, header + offset);
    if (future >= config->first_constant && future <= config->last_constant)
        key->address = future;
}

/* 0 if it is no task, or is a worker. */
__noinline __u64 tokio_fiber_at(struct tokio_config *config, __u64 header)
{
    struct tokio_task task;

    if (!config || !tokio_read_task(config, NULL, header, &task))
        return 0;
    tokio_header_by_id[task.id % TOKIO_KNOWN_TASKS] = header;
    return task.is_blocking && tokio_is_worker_type(config, task.vtable) ? 0 : task.id;
}

/* Did the poll that is ending call yield_now? */
__noinline int tokio_has_yielded(struct tokio_config *config, __u64 header)
{
    __u64 tls = tokio_locals_here(config, thread_pointer(bpf_get_current_task_btf()));
    struct queue_snapshot deferred = {0};

    tokio_queue_here(config, tls, TOKIO_DEFERRED, &deferred);
    return config && deferred.length &&
           tokio_waker_task(config, NULL,
                            deferred.entries - TOKIO_WAKERS + 16ULL * (deferred.length - 1)) ==
               header;
}

/* Leaves the event's id 0 if the change of state means nothing to the state machine. */
static __always_inline void tokio_state_event(struct hit *hit, struct event *event, __u8 site,
                                              __u32 old)
{
    struct tokio_config *config = &hit->target->config.tokio;
    struct current_fiber *current = &hit->worker->locked.current;
    bool ends_slice = site == TOKIO_SITE_STOP || site == TOKIO_SITE_EXIT;

    if ((!ends_slice && old & (TOKIO_RUNNING | TOKIO_COMPLETE)) ||
        (site == TOKIO_SITE_WAKE && old & TOKIO_NOTIFIED))
        return;
    event->kind = site == TOKIO_SITE_RUN    ? EVENT_RUN
                  : site == TOKIO_SITE_STOP ? EVENT_STOP
                  : site == TOKIO_SITE_EXIT ? EVENT_EXIT
                                            : EVENT_READY;
    event->phase = old & TOKIO_NOTIFIED ? PHASE_QUEUED : PHASE_OTHER;
    if (site == TOKIO_SITE_STOP && !(old & TOKIO_NOTIFIED) && tokio_has_yielded(config, event->ref))
        event->phase = PHASE_QUEUED;

    /* Once the task has stopped, another thread may free it before we could read it. */
    if (ends_slice && current->id && current->ref == event->ref) {
        event->id = current->id;
        return;
    }
    event->id = tokio_fiber_at(config, event->ref);
    /* A blocking task can run a scheduler of its own. */
    if (site == TOKIO_SITE_RUN && current->id) {
        __u64 tls = tokio_locals_here(config, thread_pointer(bpf_get_current_task_btf()));

        if (current->id == tokio_current_id(config, NULL, tls))
            event->kind = EVENT_NEST;
    }
    /* A scheduler that shuts down ends its tasks without running them. */
    if (site == TOKIO_SITE_EXIT && old & TOKIO_CANCELLED) {
        fiber_end(hit->target, event->id, true, hit->now_ns);
        event->id = 0;
    }
}

static __always_inline void tokio_spawn_event(struct hit *hit, struct event *event)
{
    if (PEEK(NULL, __u64, event->ref) != TOKIO_INITIAL_STATE)
        return;
    event->kind = EVENT_SPAWN;
    event->phase = PHASE_QUEUED;
    event->other = hit->worker->locked.current.id;
    event->id = tokio_fiber_at(&hit->target->config.tokio, event->ref);
    /* A task that starts a worker is in block_in_place, and hands its queue to that. */
    if (!event->id && hit->worker->locked.current.id)
        input_excuse_slice(hit->worker);
    /* One spawn can pass a site of its type, and then one that several types share. */
    if (event->id == hit->worker->probes.adapter_note)
        event->id = 0;
    else
        hit->worker->probes.adapter_note = event->id;
}

struct tokio_batch {
    struct hit hit;
    struct event event;
    __u64 buffer;
};

/* The thief has claimed these tasks, and has yet to copy them out of the victim's buffer. */
static long tokio_record_steal(__u32 i, struct tokio_batch *batch)
{
    struct event *event = &batch->event;
    __u64 index = (batch->hit.cookie + i) % TOKIO_QUEUE_SIZE;

    peek(NULL, &event->ref, sizeof event->ref, batch->buffer + 8 * index);
    event->id = tokio_fiber_at(&batch->hit.target->config.tokio, event->ref);
    hit_record(&batch->hit, event);
    return 0;
}

SEC("uprobe")
int tokio_probe(struct pt_regs *regs)
{
    struct tokio_batch batch;
    struct hit *hit = &batch.hit;
    struct event *event = &batch.event;

    if (!hit_begin(regs, hit))
        return 0;

    struct tokio_config *config = &hit->target->config.tokio;
    __u8 site = hit->cookie;
    if (site != TOKIO_SITE_SPAWN && !IS_ZERO_FLAG_SET(regs))
        return hit_end(hit);

    __u32 old = EXCHANGED_VALUE(regs);
    *event = (struct event){.ref = register_word(regs, (__u8)(hit->cookie >> 8))};
    batch.buffer = 0;
    if (site == TOKIO_SITE_STEAL) {
        /* The low half of the head is the index of the next task. */
        __u32 new = register_word(regs, (__u8)(hit->cookie >> 16));

        peek(NULL, &batch.buffer, sizeof batch.buffer, event->ref + config->queue_buffer);
        event->kind = EVENT_STEAL;
        hit->cookie = old;
        bpf_loop((new - old) % TOKIO_QUEUE_SIZE, tokio_record_steal, &batch, 0);
        return hit_end(hit);
    }

    if (site == TOKIO_SITE_SPAWN)
        tokio_spawn_event(hit, event);
    else
        tokio_state_event(hit, event, site, old);
    if (event->id)
        hit_record(hit, event);
    return hit_end(hit);
}

static const struct runtime_ops runtime_ops = {.current = tokio_current,
                                               .inspect = tokio_inspect,
                                               .group_key = tokio_group_key,
                                               .queue = tokio_queue,
                                               .queued = tokio_queued};
