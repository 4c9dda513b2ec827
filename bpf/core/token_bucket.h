/* Counting what we cost the target, and stopping a source of cost that has run out. */
#pragma once

#include "bpf/core/maps.h"

/* The token bucket is shared by all CPUs, so each worker runs up this much before it pays. */
#define BILL_NS 12000

/* A prime, so that every kind of probe in a repeating pattern gets its turn. */
#define TIME_ONE_HIT_IN 31
#define CLOSE_HITS_MAX 1024
#define HIT_INTERRUPTED_NS 8000

static __always_inline void cost_time_hit(struct target *target, __u64 began_ns)
{
    __u64 took_ns = bpf_ktime_get_ns() - began_ns;

    if (took_ns > HIT_INTERRUPTED_NS)
        return;
    atomic_add(target->timings.timed_ns, took_ns);
    atomic_add(target->timings.timed_hits, 1);
}

static __always_inline void stop_probing(struct target *target, __u64 now_ns)
{
    if (!target->window.probing)
        return;
    target->window.end_ns = now_ns;
    store_release(target->window.probing, PROBING_OFF);
}

/* Between slices a thread does little, so the time from hit to hit bounds the cost of one. */
static __always_inline void cost_time_spacing(struct target *target, struct worker *worker,
                                              __u64 now_ns)
{
    __u64 apart_ns = now_ns - worker->probes.last_hit_ns;

    worker->probes.last_hit_ns = now_ns;
    if (!worker->locked.current.id && apart_ns < 2 * target->prices.hit_ns &&
        target->timings.close_hits < CLOSE_HITS_MAX) {
        atomic_add(target->timings.close_ns, apart_ns);
        atomic_add(target->timings.close_hits, 1);
    }
}

static __always_inline bool runs_out(struct token_bucket *bucket, struct cost_meter *meter,
                                     __u64 bill_ns, __u64 now_ns)
{
    if (!meter->is_constant)
        return meter->limit_ns && meter->total_ns > meter->limit_ns;
    if (!bucket->ns_per_token)
        return false;

    /* If the swap fails, another CPU has just moved it on. */
    __u64 due_ns = ONCE(bucket->due_ns);
    if (due_ns < now_ns)
        (void)atomic_swap_if(bucket->due_ns, due_ns, now_ns);
    atomic_add(bucket->due_ns, bill_ns * bucket->ns_per_token);
    return ONCE(bucket->due_ns) > now_ns + meter->depth_ns;
}

static __always_inline void token_bucket_charge(struct target *target, struct worker *worker,
                                                enum cost_source id, __u64 cost_ns, __u64 now_ns)
{
    struct cost_meter *meter = &target->token_bucket.meters[id];
    __u64 total_ns = worker->counts[WORKER_COST_NS + id] += cost_ns;
    __u64 bill_ns = total_ns - worker->billed_ns[id];

    if (bill_ns < BILL_NS)
        return;
    worker->billed_ns[id] = total_ns;
    atomic_add(meter->total_ns, bill_ns);
    if (meter->spent_ns || !runs_out(&target->token_bucket, meter, bill_ns, now_ns) ||
        !atomic_swap_if(meter->spent_ns, 0, now_ns))
        return;
    if (id != COST_GC_PROBES)
        stop_probing(target, now_ns);
    if (id == COST_SWITCHES)
        store_release(target->gaps.are_followed, false);
    bpf_ringbuf_output(&alarm, &target->index, sizeof target->index, BPF_RB_FORCE_WAKEUP);
    ring_doorbell(target);
}
