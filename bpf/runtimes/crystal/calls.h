/*
 * Timing calls for a trace, from a probe on the entry to one on an exit. Each thread has a clock
 * that stands still during hits: the program's part of a hit is timed, and the trap's is
 * calibrated.
 */
#pragma once

#include "bpf/core/hit.h"
#include "bpf/runtimes/crystal/threads.h"

/* A trap with cold caches takes several times the calibrated time, and must not pass for work. */
#define CRYSTAL_RESOLUTION_TRAPS 3

/* GC_realloc itself calls the others, from close by. A finalizer's calls come from further down. */
#define CRYSTAL_OWN_CALL_BYTES 256
#define CRYSTAL_NESTED_CALL_BYTES (64 << 10)

static __always_inline void crystal_begin_call(struct hit *hit, struct crystal_notes *notes,
                                               struct crystal_call *open, __u64 sp)
{
    open->sp = sp;
    open->clock_ns = hit->now_ns - notes->probes_ns;
    open->traps_ns = notes->traps_ns;
}

static __always_inline void crystal_end_call(struct hit *hit, struct crystal_notes *notes,
                                             struct crystal_call *open)
{
    __s64 took_ns = hit->now_ns - notes->probes_ns - open->clock_ns;
    __s64 least_ns = CRYSTAL_RESOLUTION_TRAPS * (notes->traps_ns - open->traps_ns);

    open->call.duration_ns = took_ns >= least_ns ? took_ns : 0;
    open->sp = 0;
    trace_call(hit->worker, &open->call, hit->now_ns);
}

/* Traces an event of the running fiber, with no duration. */
static __noinline void crystal_tell(struct hit *hit, __u32 kind, __u64 other)
{
    struct current_fiber *current = &hit->worker->locked.current;
    struct call call = {current->id, other, .kind = kind,
                        .group = current->id ? current->group : 0};

    trace_call(hit->worker, &call, hit->now_ns);
}

/* Where the scheduler's own method is inlined, there is no call to time. */
static __noinline void crystal_tell_enqueue(struct hit *hit, __u64 id)
{
    struct fiber *fiber = fiber_find(hit->target, id);
    struct call call = {id, hit->worker->locked.current.id, .kind = CALL_ENQUEUE,
                        .group = fiber ? fiber->group : 0};

    trace_call(hit->worker, &call, hit->now_ns);
}

static __always_inline void crystal_enter_heap(struct hit *hit, struct crystal_notes *notes,
                                               __u32 kind, __u64 size, __u64 sp)
{
    struct crystal_call *open = &notes->heap;
    struct current_fiber *current = &hit->worker->locked.current;
    __u64 depth = open->sp - sp;

    if (open->call.kind == CALL_REALLOC && depth <= CRYSTAL_OWN_CALL_BYTES)
        return;
    if (depth && depth <= CRYSTAL_NESTED_CALL_BYTES)
        return crystal_tell(hit, kind, size);
    /* A finalizer has switched to another fiber during the call. */
    if (open->sp)
        trace_call(hit->worker, &open->call, hit->now_ns);
    open->call =
        (struct call){current->id, size, .kind = kind, .group = current->id ? current->group : 0};
    crystal_begin_call(hit, notes, open, sp);
}

static __always_inline void crystal_note_timeout(struct crystal_notes *notes, __u64 timeval)
{
    __u64 parts[2] = {0};

    if (timeval)
        peek(NULL, parts, sizeof parts, timeval);
    notes->timeout_ns = parts[0] * 1000000000 + parts[1] * 1000;
}

/* The current fiber is about to stop. */
static __always_inline void crystal_trace_wait(struct hit *hit, __u32 wait)
{
    struct crystal_notes *notes = wait == CRYSTAL_WAIT_SLEEP ? crystal_own_notes() : NULL;

    if (wait == CRYSTAL_WAIT_YIELD)
        crystal_tell(hit, CALL_YIELD, 0);
    /* The timeout is unknown if the timer was set before the trace began. */
    if (notes && notes->has_timeout)
        crystal_tell(hit, CALL_SLEEP, notes->timeout_ns);
}

/* Ends each hit of a trace. */
static __noinline void crystal_trace_hit(struct hit *hit, struct pt_regs *regs)
{
    __u64 first = C_ARG1(regs), second = C_ARG2(regs), sp = STACK_POINTER(regs);
    struct crystal_notes *notes = crystal_own_notes();
    __u32 site = hit->cookie & CRYSTAL_COOKIE_SITE;

    if (!notes) {
        atomic_add(hit->target->news.lost, 1);
        return;
    }
    if (site == CRYSTAL_SITE_TIMER) {
        crystal_note_timeout(notes, second);
        notes->has_timeout = true;
    } else if (site == CRYSTAL_SITE_SLEEP) {
        notes->timeout_ns = second * 1000000000 + (__u32)C_ARG3(regs);
        notes->has_timeout = true;
    } else if (site == CRYSTAL_SITE_LOOP) {
        notes->loop.call.kind = CALL_EVENT_LOOP;
        crystal_begin_call(hit, notes, &notes->loop, sp);
    } else if (site == CRYSTAL_SITE_ENQUEUE) {
        struct fiber *fiber = fiber_find(hit->target, first);

        notes->enqueue.call =
            (struct call){first, hit->worker->locked.current.id, .kind = CALL_ENQUEUE,
                          .group = fiber ? fiber->group : 0};
        crystal_begin_call(hit, notes, &notes->enqueue, sp);
    } else if (site >= CRYSTAL_SITE_MALLOC && site <= CRYSTAL_SITE_FREE) {
        crystal_enter_heap(hit, notes, CALL_MALLOC + site - CRYSTAL_SITE_MALLOC,
                           site == CRYSTAL_SITE_REALLOC ? second : first, sp);
    } else if ((site == CRYSTAL_SITE_LOOP_EXIT || site == CRYSTAL_SITE_POLLED) && notes->loop.sp) {
        crystal_end_call(hit, notes, &notes->loop);
    } else if (site == CRYSTAL_SITE_ENQUEUE_EXIT && notes->enqueue.sp == sp) {
        crystal_end_call(hit, notes, &notes->enqueue);
    } else if (site == CRYSTAL_SITE_HEAP_EXIT && notes->heap.sp == sp) {
        crystal_end_call(hit, notes, &notes->heap);
    }

    __u64 trap_ns = hit->cookie & CRYSTAL_COOKIE_STEPPED ? hit->target->prices.stepped_trap_ns
                                                         : hit->target->prices.trap_ns;
    notes->traps_ns += trap_ns;
    notes->probes_ns += trap_ns + bpf_ktime_get_ns() - hit->now_ns;
}
