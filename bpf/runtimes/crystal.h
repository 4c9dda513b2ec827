/* The BPF half of the Crystal adapter. */
#pragma once

#include "bpf/runtimes/crystal_calls.h"
#include "bpf/runtimes/crystal_list.h"

/*
 * `slot` holds the return address of the call that takes the fiber off. If the event loop has run
 * on its stack, then it has stopped already, and may have been woken since.
 */
static __noinline void crystal_stop(struct hit *hit, __u64 slot)
{
    struct crystal_config *config = &hit->target->config.crystal;
    __u64 fiber = hit->worker->seat.id;
    struct event event = {fiber, fiber, .kind = EVENT_EXIT};

    if (!fiber)
        return;
    if (crystal_is_alive(config, NULL, fiber)) {
        event.kind = EVENT_STOP;
        event.wait_reason = crystal_wait_at(config, NULL, slot);
        event.phase = crystal_wait_phase(event.wait_reason);
    }
    if (trace_sections)
        crystal_trace_wait(hit, event.wait_reason);
    hit_record(hit, &event);
}

/* Scheduler#reschedule makes no switch if the next fiber is the one that ran the loop. Else 0. */
static __always_inline __u64 crystal_resumes_itself(struct crystal_config *config)
{
    __u64 thread = crystal_thread(config, NULL, thread_pointer(bpf_get_current_task_btf()));
    __u64 queue = crystal_follow(NULL, thread, &config->to_queue);

    if (!CRYSTAL_FIELD(NULL, __u32, queue, config->deque_size))
        return 0;

    __u64 start = PEEK(NULL, __u32, queue + config->deque_start);
    __u64 next = PEEK(NULL, __u64, PEEK(NULL, __u64, queue + config->deque_buffer) + 8 * start);
    return next == crystal_follow(NULL, thread, &config->to_current) ? next : 0;
}

/* As GC.stats.heap_size; 0 if unknown. */
static __always_inline __u64 crystal_heap_bytes(struct crystal_heap *heap)
{
    __u64 base = heap->is_indirect ? PEEK(NULL, __u64, heap->base) : heap->base;

    return CRYSTAL_FIELD(NULL, __u64, base, heap->size) -
           CRYSTAL_FIELD(NULL, __u64, base, heap->unmapped);
}

static __always_inline void crystal_gc_event(struct hit *hit, struct event *event)
{
    __u8 number = hit->cookie >> CRYSTAL_COOKIE_EVENT_SHIFT;

    event->kind = EVENT_GC;
    event->gc_begins = (number == CRYSTAL_GC_START) << GC_CYCLE |
                       (number == CRYSTAL_GC_PRE_STOP_WORLD) << GC_PAUSE |
                       (number == CRYSTAL_GC_MARK_START) << GC_MARK |
                       (number == CRYSTAL_GC_RECLAIM_START) << GC_SWEEP;
    event->gc_ends = (number == CRYSTAL_GC_END) << GC_CYCLE |
                     (number == CRYSTAL_GC_POST_START_WORLD) << GC_PAUSE |
                     (number == CRYSTAL_GC_MARK_END) << GC_MARK |
                     (number == CRYSTAL_GC_RECLAIM_END) << GC_SWEEP;
    if (trace_sections) {
        event->id = hit->worker->seat.id;
        event->other = crystal_heap_bytes(&hit->target->config.crystal.heap);
    }
}

static __noinline void crystal_record(struct hit *hit, __u32 site, __u64 first, __u64 second)
{
    struct crystal_config *config = &hit->target->config.crystal;
    struct event event = {.kind = EVENT_RUN};

    if (site == CRYSTAL_SITE_SWITCH) {
        event.id = second - config->fiber_context;
    } else if (site == CRYSTAL_SITE_LOOP_EXIT) {
        event.id = crystal_resumes_itself(config);
        if (!event.id)
            return;
    } else if (site == CRYSTAL_SITE_LOOP) {
        event.kind = EVENT_WORKER;
        event.counter = WORKER_IO_POLLS;
        event.queue_len = -1;
    } else if (site == CRYSTAL_SITE_ENQUEUE) {
        event.kind = crystal_is_new(config, NULL, first) ? EVENT_SPAWN : EVENT_READY;
        event.id = first;
        event.phase = PHASE_QUEUED;
        event.other = hit->worker->seat.id;
    } else {
        crystal_gc_event(hit, &event);
    }
    event.ref = event.id;
    hit_record(hit, &event);
}

SEC("uprobe")
int crystal_probe(struct pt_regs *regs)
{
    struct hit hit;
    if (!hit_begin(regs, &hit))
        return 0;

    __u32 site = hit.cookie & CRYSTAL_COOKIE_SITE;
    if (site <= CRYSTAL_SITE_LOOP)
        crystal_stop(&hit, STACK_POINTER(regs));
    if (site <= CRYSTAL_SITE_GC_EVENT)
        crystal_record(&hit, site, C_ARG1(regs), C_ARG2(regs));
    if (trace_sections && site == CRYSTAL_SITE_HEAP_RESIZE && hit.target->probing)
        crystal_tell(&hit, CALL_HEAP_RESIZE, crystal_heap_bytes(&hit.target->config.crystal.heap));
    if (trace_sections)
        crystal_trace_hit(&hit, C_ARG1(regs), C_ARG2(regs), STACK_POINTER(regs));
    return hit_end(&hit);
}
