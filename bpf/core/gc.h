/* The collector's phases, and the workers that a stopped world holds in a slice. */
#pragma once

#include "bpf/core/account.h"
#include "bpf/core/trace.h"

/* A thread that sleeps on for this long after a pause was not sleeping because of it. */
#define GC_WAKING_NS 10000000

static __always_inline bool gc_is_stopped_by(struct target *target, struct worker *worker)
{
    return target->gc.since_ns[GC_PAUSE] && target->gc.stopper == worker->kernel_tid;
}

/* A thread that only waits for a CPU is not held: it may be what the pause is waiting for. */
static __always_inline bool gc_holds(struct target *target, struct worker *worker, __u32 os)
{
    return (os != OS_RUNNING && (worker->locked.phase == PHASE_GC || worker->locked.is_paused)) ||
           gc_is_stopped_by(target, worker) || (os == OS_SLEEPING && target->gc.since_ns[GC_PAUSE]);
}

static __always_inline bool gc_ended_long_ago(struct target *target, __u64 now_ns)
{
    return !target->gc.since_ns[GC_PAUSE] && now_ns > target->gc.resumed_ns + GC_WAKING_NS;
}

/* A phase that is under way does not begin again, so a site may fire more than once. */
__noinline int gc_begin(struct target *target, struct worker *worker, __u64 phase, __u64 now_ns)
{
    if (!target || !worker || phase >= GC_PHASES || !target->gc.is_followed ||
        !atomic_swap_if(target->gc.since_ns[phase], 0, now_ns))
        return 0;

    if (trace_sections && phase == GC_CYCLE)
        target->gc.first_heap_bytes = target->gc.heap_bytes;
    if (phase == GC_PAUSE)
        target->gc.stopper = worker->kernel_tid;
    atomic_add(target->gc.phase_clocks[phase], PHASE_CLOCK_ENTER(now_ns));
    atomic_add(target->gc.counts[phase], 1);
    return 0;
}

__noinline int gc_end(struct target *target, struct worker *worker, __u64 phase, __u64 now_ns)
{
    if (!target || !worker || phase >= GC_PHASES)
        return 0;

    __u64 since_ns = __sync_lock_test_and_set(&target->gc.since_ns[phase], 0);
    if (!since_ns)
        return 0;

    now_ns = not_before(worker->target, now_ns, since_ns);
    trace_gc(worker, &target->gc, phase, since_ns, now_ns);
    atomic_add(target->gc.phase_clocks[phase], -PHASE_CLOCK_ENTER(now_ns));
    if (phase == GC_PAUSE) {
        target->gc.resumed_ns = now_ns;
        target->gc.pause_max_ns = later(target->gc.pause_max_ns, now_ns - since_ns);
    }
    return 0;
}
