/* Counting what we cost the target, and stopping when a token bucket is empty. */
#pragma once

#include "bpf/core/maps.h"

/* A token bucket is shared by all CPUs, so each worker runs up this much before it pays. */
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

static __always_inline void token_bucket_charge(struct target *target, struct worker *worker,
                                                enum token_bucket_id id, __u64 cost_ns,
                                                __u64 now_ns)
{
    struct token_bucket *bucket = &target->token_buckets[id];
    __u64 total_ns = worker->counts[WORKER_COST_NS + id] += cost_ns;
    __u64 bill_ns = total_ns - worker->billed_ns[id];

    if (bill_ns < BILL_NS)
        return;
    worker->billed_ns[id] = total_ns;
    atomic_add(bucket->total_ns, bill_ns);
    if (!bucket->ns_per_token)
        return;

    /* If the swap fails, another CPU has just moved it on. */
    __u64 due_ns = ONCE(bucket->due_ns);
    if (due_ns < now_ns)
        (void)atomic_swap_if(bucket->due_ns, due_ns, now_ns);
    atomic_add(bucket->due_ns, bill_ns * bucket->ns_per_token);
    if (ONCE(bucket->due_ns) <= now_ns + bucket->depth_ns || bucket->spent_ns ||
        !atomic_swap_if(bucket->spent_ns, 0, now_ns))
        return;
    if (id != TOKEN_BUCKET_GC_PROBES)
        stop_probing(target, now_ns);
    if (id == TOKEN_BUCKET_SWITCHES)
        store_release(target->gaps.are_followed, false);
    bpf_ringbuf_output(&alarm, &target->index, sizeof target->index, BPF_RB_FORCE_WAKEUP);
    ring_doorbell(target);
}
