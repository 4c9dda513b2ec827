/* The stacks that are taken at a sample, and as a park begins. */
#pragma once

#include "bpf/core/event.h"
#include "bpf/core/fibers.h"
#include "bpf/core/stack_capture.h"
#include "bpf/core/token_bucket.h"

static __always_inline void stacks_on_sample(void *ctx, struct target *target,
                                             struct worker *worker, struct fiber_snapshot *snapshot,
                                             __u64 weight_ns)
{
    if (!(stack_sources & STACKS_CPU) || !stack_is_wanted(snapshot->id))
        return;

    /* Of deep stacks, fewer are taken and each weighs more. */
    __u32 units = stack_cost_units();
    if (units > 1 && bpf_get_prandom_u32() % units)
        return;

    struct stack_draft *draft =
        stack_begin(RECORD_SAMPLE, weight_ns * units, worker->tid, bpf_ktime_get_ns());
    if (draft) {
        stack_add_kernel(draft, ctx);
        stack_send_here(draft, target, snapshot);
    }
}

/* Only while every event is seen, since a burst would miss the end of just the long parks. */
static __noinline void follow_park(struct target *target, struct worker *worker,
                                   struct event *event, __u64 now_ns)
{
    if (target->window.probing != PROBING_EXACT || event->kind > EVENT_READY ||
        !stack_is_wanted(event->id))
        return;

    struct fiber *fiber = fiber_find(target, event->id);
    __u32 phase = fiber ? state_phase(target, fiber->state) : PHASE_NONE;
    if (event->kind != EVENT_STOP) {
        if (phase != PHASE_QUEUED && phase != PHASE_NONE)
            stay_end(event->id, now_ns);
        return;
    }
    /* As in begin_wait, it may have been woken, or even picked up, before it stopped. */
    if (event->phase == PHASE_QUEUED || phase == STATE_WOKEN_EARLY ||
        (fiber && phase != PHASE_NONE && fiber->last_worker != worker->kernel_tid))
        return;

    struct fiber_snapshot snapshot = {.id = event->id, .ref = event->ref};
    struct stack_draft *draft = stack_begin(RECORD_PARK, 1, worker->tid, now_ns);
    if (!draft)
        return;
    if (worker->locked.current.id == event->id)
        snapshot.ref = worker->locked.current.ref;
    draft->record.stay = event->id;
    draft->record.phase = event->phase;
    stack_send_here(draft, target, &snapshot);
    token_bucket_charge(target, worker, COST_PROBES, STACK_COST_NS * stack_cost_units(), now_ns);
}

/* Sees each event before the state machine does. */
static __always_inline void stacks_on_event(struct target *target, struct worker *worker,
                                            struct event *event, __u64 now_ns)
{
    if (stack_sources & STACKS_PARKS)
        follow_park(target, worker, event, now_ns);
}
