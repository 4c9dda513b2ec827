/* What an adapter's probe calls: hit_begin, hit_record for each event, and hit_end. */
#pragma once

#include "bpf/core/state_machine.h"
#include "bpf/core/token_bucket.h"
#include "bpf/core/unseen.h"

/* One hit of a probe. */
struct hit {
    struct target *target;
    struct worker *worker;
    __u64 now_ns;
    __u32 cookie; /* the adapter's own */
};

static __always_inline bool hit_begin_with(__u64 cookie, struct hit *hit)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct target *target = target_at((__u16)(cookie >> COOKIE_TARGET_SHIFT));

    /* A child of vfork shares the memory that the probes are in. */
    if (!target || target->kernel_tgid != (__u32)task->tgid || target->news.ended_ns)
        return false;

    struct worker *worker = worker_of(task);
    if (!worker || worker->target != target->index)
        worker = worker_enrol(target, task);
    if (!worker) {
        atomic_add(target->news.lost, 1);
        return false;
    }

    __u64 now_ns = bpf_ktime_get_ns();
    __u64 cost_ns = cookie & COOKIE_STEPPED ? target->prices.stepped_hit_ns : target->prices.hit_ns;
    worker->counts[WORKER_HITS]++;
    cost_time_spacing(target, worker, now_ns);
    if (cookie & COOKIE_GC)
        token_bucket_charge(target, worker, COST_GC_PROBES, cost_ns, now_ns);
    else if (cookie & COOKIE_STANDING)
        token_bucket_charge(target, worker, COST_STEAL_PROBES, cost_ns, now_ns);
    else
        token_bucket_charge(target, worker, COST_PROBES, cost_ns, now_ns);
    /* Probes take a while to go on and come off, and a steal outside a burst is not part of it. */
    bool stands =
        cookie & COOKIE_GC ||
        (cookie & COOKIE_STANDING && target->token_bucket.meters[COST_STEAL_PROBES].is_constant);
    if (!load_acquire(target->window.probing) && !stands)
        return false;

    if (!worker_lock(target, worker)) {
        atomic_add(target->news.lost, 1);
        worker->is_unsure = true;
        /* This may have been the end of a pause, which must not seem to go on for ever. */
        if (cookie & COOKIE_GC)
            gc_end(target, worker, GC_PAUSE, now_ns);
        return false;
    }
    if (OS_STATE(worker->sched.os) != OS_RUNNING)
        worker_end_unseen_gap(target, worker, task_runtime_ns(task));
    /* A gap may have come and gone between reading the clock and taking the lock. */
    now_ns = later(now_ns, worker->sched.os_since_ns);
    worker->sched.os = OS_WORD(target, OS_RUNNING);
    /* A watchpoint traps after the write, so memory no longer shows what went before. */
    if (should_join(target, worker) && target->settings.is_readable &&
        !(cookie & COOKIE_WATCHPOINT))
        worker_join(target, worker);
    if (target->window.probing)
        worker->counts[WORKER_WINDOW_COST_NS] += cost_ns;
    /* The hit that ends a slice stands in for the one that began it: half of each is inside. */
    worker->locked.current.probe_ns += cost_ns;
    *hit = (struct hit){target, worker, now_ns, (__u32)cookie};
    return true;
}

/* The start of every adapter's probe. If it is true, the adapter must end with hit_end. */
static __always_inline bool hit_begin(struct pt_regs *regs, struct hit *hit)
{
    return hit_begin_with(bpf_get_attach_cookie(regs), hit);
}

/* In its place, for the hit of a watchpoint. */
static __always_inline bool hit_begin_at_watchpoint(struct hit *hit)
{
    struct worker *worker = worker_of(bpf_get_current_task_btf());

    return worker &&
           hit_begin_with(COOKIE_WATCHPOINT | (__u64)(__u16)worker->target << COOKIE_TARGET_SHIFT,
                          hit);
}

static __always_inline void hit_record(struct hit *hit, struct event *event)
{
    state_machine_record(hit->target, hit->worker, event, hit->now_ns);
}

static __always_inline int hit_end(struct hit *hit)
{
    worker_unlock(hit->target, hit->worker);
    if (hit->worker->counts[WORKER_HITS] % TIME_ONE_HIT_IN == 0)
        cost_time_hit(hit->target, hit->now_ns);
    return 0;
}
