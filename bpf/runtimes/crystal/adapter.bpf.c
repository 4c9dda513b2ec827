/* The BPF half of the Crystal adapter. */

#include "bpf/runtimes/crystal/calls.h"
#include "bpf/runtimes/crystal/list.h"
#include "bpf/runtimes/crystal/queues.h"

/*
 * `slot` holds the return address of the call that suspends the fiber. A fiber on whose stack the
 * event loop has run has stopped already, and may have been woken since.
 */
static __noinline void crystal_stop(struct hit *hit, __u64 slot)
{
    struct crystal_config *config = &hit->target->config.crystal;
    __u64 fiber = hit->worker->locked.current.id;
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

static __always_inline __u64 crystal_own_thread(struct crystal_config *config)
{
    return crystal_thread(config, NULL, thread_pointer(bpf_get_current_task_btf()));
}

static __always_inline __u64 crystal_own_fiber(struct crystal_config *config)
{
    return crystal_follow(NULL, crystal_own_thread(config), &config->to_current);
}

/* 0 if the Deque is empty. */
static __always_inline __u64 crystal_next_in_deque(struct crystal_config *config, __u64 thread)
{
    __u64 queue = crystal_follow(NULL, thread, &config->to_queue);

    if (!CRYSTAL_FIELD(NULL, __u32, queue, config->deque_size))
        return 0;

    __u64 start = PEEK(NULL, __u32, queue + config->deque_start);
    return PEEK(NULL, __u64, PEEK(NULL, __u64, queue + config->deque_buffer) + 8 * start);
}

/* Whether a switch has begun the slice of fiber `id`. The fiber may also be current because it was
 * woken before it had stopped, or because an isolated thread slept on a lock after its wake-up. */
static __always_inline bool crystal_has_switched_to(struct hit *hit, __u64 thread, __u64 id)
{
    struct crystal_config *config = &hit->target->config.crystal;

    if (hit->worker->locked.current.id != id ||
        (config->contexts.thread_scheduler && !crystal_scheduler(config, NULL, thread)))
        return false;

    struct fiber *fiber = fiber_find(hit->target, id);
    return !fiber || state_phase(hit->target, ONCE(fiber->state)) != STATE_WOKEN_EARLY;
}

/* The fiber whose slice begins at this site, or 0. @current is set before a switch. A scheduler
 * makes no switch if the next fiber is the one that called it. */
static __noinline __u64 crystal_starting(struct hit *hit, __u32 site, __u64 new_context)
{
    struct crystal_config *config = &hit->target->config.crystal;

    if (site == CRYSTAL_SITE_SWITCH && !config->contexts.thread_scheduler)
        return new_context - config->fiber_context;

    __u64 thread = crystal_own_thread(config);
    __u64 fiber = crystal_follow(NULL, thread, &config->to_current);

    if (site == CRYSTAL_SITE_LOOP_EXIT)
        return crystal_next_in_deque(config, thread) == fiber ? fiber : 0;
    if (site == CRYSTAL_SITE_RESUME)
        return crystal_has_switched_to(hit, thread, fiber) ? 0 : fiber;

    __u64 scheduler = CRYSTAL_FIELD(NULL, __u64, thread, config->contexts.thread_scheduler);
    return CRYSTAL_FIELD(NULL, __u64, scheduler, config->contexts.scheduler_loop_fiber) != fiber &&
                   scheduler
               ? fiber
               : 0;
}

/* Reads nothing from the target, to leave the rest of the BPF stack to the state machine. */
static __noinline void crystal_run(struct hit *hit, __u64 id)
{
    struct event event = {id, id, .kind = EVENT_RUN};

    if (id)
        hit_record(hit, &event);
}

/* A site that was found by the shape of its code may be in some other list's or Deque's push. */
static __always_inline bool crystal_is_wake(struct hit *hit, __u32 site, __u64 fiber, __u64 buffer)
{
    struct crystal_config *config = &hit->target->config.crystal;

    if (site == CRYSTAL_SITE_DEQUE_STORE)
        return buffer == CRYSTAL_FIELD(NULL, __u64,
                                       crystal_queue(config, NULL, crystal_own_thread(config)),
                                       config->deque_buffer);
    return site != CRYSTAL_SITE_LIST_PUSH ||
           PEEK(NULL, __u32, fiber) == CRYSTAL_FIELD(NULL, __u32, crystal_own_fiber(config), 0);
}

/* EVENT_SPAWN, EVENT_READY, or 0 for none. */
static __noinline __u32 crystal_wake_kind(struct hit *hit, __u32 site, __u64 id, __u64 buffer)
{
    if (!crystal_is_wake(hit, site, id, buffer))
        return 0;

    bool is_new = crystal_is_new(&hit->target->config.crystal, NULL, id);

    /* A scheduler also pushes the fibers that it moves from one queue to another. */
    if (site == CRYSTAL_SITE_QUEUE_PUSH || (site == CRYSTAL_SITE_LIST_PUSH && is_new)) {
        struct fiber *fiber = fiber_find(hit->target, id);

        if (fiber && state_phase(hit->target, ONCE(fiber->state)) == PHASE_QUEUED)
            return 0;
    }
    return is_new ? EVENT_SPAWN : EVENT_READY;
}

static __noinline void crystal_wake(struct hit *hit, __u32 site, __u64 id, __u64 buffer)
{
    struct event event = {id, id, .other = hit->worker->locked.current.id,
                          .kind = crystal_wake_kind(hit, site, id, buffer), .phase = PHASE_QUEUED};

    if (!event.kind)
        return;
    hit_record(hit, &event);
    if (trace_sections && site != CRYSTAL_SITE_ENQUEUE)
        crystal_tell_enqueue(hit, id);
}

/* The fibers lie just past the tail of the thief's queue, where no other thread takes them yet. */
static __noinline __u64 crystal_stolen(struct hit *hit, __u32 index)
{
    struct crystal_config *config = &hit->target->config.crystal;
    __u64 queue = crystal_queue(config, NULL, crystal_own_thread(config));
    __u32 tail = CRYSTAL_FIELD(NULL, __u32, queue, config->contexts.queue_tail);

    return CRYSTAL_FIELD(NULL, __u64, queue,
                         config->contexts.queue_buffer + 8 * ((tail + index) % CRYSTAL_RING_SIZE));
}

static long crystal_record_steal(__u32 index, struct hit *hit)
{
    __u64 fiber = crystal_stolen(hit, index);
    struct event event = {fiber, fiber, .kind = EVENT_STEAL};

    hit_record(hit, &event);
    return 0;
}

static __always_inline void crystal_steal(struct hit *hit, __u32 count)
{
    if (count <= CRYSTAL_RING_SIZE)
        bpf_loop(count, crystal_record_steal, hit, 0);
}

/* As GC.stats.heap_size; 0 if unknown. */
static __always_inline __u64 crystal_heap_bytes(struct crystal_heap *heap)
{
    __u64 base = heap->is_indirect ? PEEK(NULL, __u64, heap->base) : heap->base;

    return CRYSTAL_FIELD(NULL, __u64, base, heap->size) -
           CRYSTAL_FIELD(NULL, __u64, base, heap->unmapped);
}

static __noinline void crystal_collect(struct hit *hit)
{
    __u8 number = CRYSTAL_FIRST_OPERAND(hit->cookie);
    struct event event = {.kind = EVENT_GC};

    event.gc_begins = (number == CRYSTAL_GC_START) << GC_CYCLE |
                      (number == CRYSTAL_GC_PRE_STOP_WORLD) << GC_PAUSE |
                      (number == CRYSTAL_GC_MARK_START) << GC_MARK |
                      (number == CRYSTAL_GC_RECLAIM_START) << GC_SWEEP;
    event.gc_ends = (number == CRYSTAL_GC_END) << GC_CYCLE |
                    (number == CRYSTAL_GC_POST_START_WORLD) << GC_PAUSE |
                    (number == CRYSTAL_GC_MARK_END) << GC_MARK |
                    (number == CRYSTAL_GC_RECLAIM_END) << GC_SWEEP;
    if (trace_sections) {
        event.ref = event.id = hit->worker->locked.current.id;
        event.other = crystal_heap_bytes(&hit->target->config.crystal.heap);
    }
    hit_record(hit, &event);
}

static __noinline void crystal_poll(struct hit *hit)
{
    struct event event = {.queue_len = -1, .kind = EVENT_WORKER, .counter = WORKER_IO_POLLS};

    hit_record(hit, &event);
}

static __noinline bool crystal_is_own_fiber(struct hit *hit, __u64 fiber)
{
    return fiber && fiber == crystal_own_fiber(&hit->target->config.crystal);
}

static __always_inline void crystal_record(struct hit *hit, struct pt_regs *regs, __u32 site)
{
    __u32 first = CRYSTAL_FIRST_OPERAND(hit->cookie);
    __s64 second = CRYSTAL_SECOND_OPERAND(hit->cookie);

    if (site == CRYSTAL_SITE_DEQUEUED && !crystal_is_own_fiber(hit, C_RESULT(regs)))
        return;
    if (site <= CRYSTAL_SITE_DEQUEUED)
        crystal_stop(hit, STACK_POINTER(regs) + 8 * second);
    if (site == CRYSTAL_SITE_LOOP)
        crystal_poll(hit);
    else if (site <= CRYSTAL_SITE_RESUME && site != CRYSTAL_SITE_ISOLATED)
        crystal_run(hit, crystal_starting(hit, site, C_ARG2(regs)));
    else if (site >= CRYSTAL_SITE_ENQUEUE && site <= CRYSTAL_SITE_LIST_PUSH)
        crystal_wake(hit, site, register_word(regs, first), register_word(regs, second));
    else if (site == CRYSTAL_SITE_GRABBED)
        crystal_steal(hit, C_RESULT(regs));
    else if (site == CRYSTAL_SITE_EXCHANGED && IS_ZERO_FLAG_SET(regs))
        crystal_steal(hit, register_word(regs, first) - EXCHANGED_VALUE(regs));
    else if (site == CRYSTAL_SITE_GC_EVENT)
        crystal_collect(hit);
}

SEC("uprobe")
int crystal_probe(struct pt_regs *regs)
{
    struct hit hit;
    if (!hit_begin(regs, &hit))
        return 0;

    __u32 site = hit.cookie & CRYSTAL_COOKIE_SITE;
    __u32 first = CRYSTAL_FIRST_OPERAND(hit.cookie);
    if ((site == CRYSTAL_SITE_LOOP_EXIT || site == CRYSTAL_SITE_RESUME) &&
        first & CRYSTAL_CONDITIONAL && !condition_holds(regs, first))
        return hit_end(&hit);
    crystal_record(&hit, regs, site);
    if (trace_sections && site == CRYSTAL_SITE_HEAP_RESIZE && hit.target->window.probing)
        crystal_tell(&hit, CALL_HEAP_RESIZE, crystal_heap_bytes(&hit.target->config.crystal.heap));
    if (trace_sections)
        crystal_trace_hit(&hit, regs);
    return hit_end(&hit);
}

static const struct runtime_ops runtime_ops = {.current = crystal_current,
                                               .inspect = crystal_inspect,
                                               .group_key = crystal_group_key,
                                               .list = crystal_list,
                                               .listed = crystal_listed,
                                               .queue = crystal_run_queue,
                                               .queued = crystal_queued,
                                               .resting = crystal_resting};
