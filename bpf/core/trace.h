/* Where a trace taps the state machine. Without RECORDING, it all compiles to nothing. */
#pragma once

#include "bpf/abi/trace.h"
#include "bpf/core/event.h"
#include "bpf/core/kernel.h"
#include "bpf/core/ring.h"

static __always_inline bool is_current(struct worker *worker)
{
    return (__u32)bpf_get_current_pid_tgid() == worker->kernel_tid;
}

/* Records are filled in the ring, since the state machine's calls leave no room on the stack. */
static __always_inline struct event_record *trace_reserve(struct worker *worker, enum traced what,
                                                          __u64 now_ns)
{
    struct event_record *record = ring_reserve(sizeof *record);
    if (!record)
        return NULL;

    __builtin_memset(record, 0, sizeof *record);
    record->header.kind = RECORD_EVENT;
    record->header.time_ns = now_ns;
    record->what = what;
    record->tid = worker->tid;
    record->cpu = is_current(worker) ? bpf_get_smp_processor_id() + 1 : worker->sched.cpu;
    record->drops = globals.ring_drops.records;
    record->sample_drops = globals.ring_drops.samples;
    return record;
}

/* NULL if the event is not wanted. `duration_ns` is 0 for one that has none. */
static __always_inline struct event_record *trace_fiber(struct worker *worker, __u32 section,
                                                        enum traced what, __u64 id, __u32 group,
                                                        __u64 duration_ns, __u64 now_ns)
{
    if (!(trace_sections & section) ||
        (load_options.trace_filter.fiber && id != load_options.trace_filter.fiber) ||
        duration_ns < load_options.trace_filter.min_duration_ns)
        return NULL;

    struct event_record *record = trace_reserve(worker, what, now_ns);
    if (record) {
        record->fiber = id;
        record->group = group;
        record->amount = duration_ns;
    }
    return record;
}

/* Tells of a thread's name and ids. User space passes over what it knows already. */
static __always_inline void trace_thread(struct worker *worker, struct task_struct *task)
{
    struct event_record *record = trace_reserve(worker, TRACED_THREAD, bpf_ktime_get_ns());
    if (!record)
        return;

    worker->news.is_traced = true;
    record->amount = own_tid(task);
    bpf_probe_read_kernel(record->name, sizeof record->name, task->comm);
    ring_submit(record);
}

static __always_inline void trace_open(struct worker *worker, enum traced what, __u32 word,
                                       __s64 queued_ns, __u64 now_ns)
{
    struct current_fiber *current = &worker->locked.current;
    struct event_record *record =
        trace_fiber(worker, SECTION_SCHED, what, current->id, current->group, 0, now_ns);

    current->traced_ns = now_ns;
    if (!record)
        return;
    record->amount = queued_ns;
    record->word = word;
    record->flags = worker->locked.depth ? TRACE_FLAG_NESTED : 0;
    ring_submit(record);
}

/* `event` is NULL if the runtime has not said why. */
static __always_inline void trace_close(struct worker *worker, __u32 phase, struct event *event,
                                        __u64 now_ns)
{
    struct current_fiber *current = &worker->locked.current;
    __u64 since_ns = current->traced_ns;

    if (!trace_sections || !current->id || !since_ns)
        return;
    current->traced_ns = 0;
    now_ns = later(now_ns, later(since_ns, worker->locked.since_ns));

    struct event_record *record = trace_fiber(worker, SECTION_SCHED, TRACED_STOP, current->id,
                                              current->group, now_ns - since_ns, now_ns);
    if (!record)
        return;
    record->word = phase;
    record->flags = (worker->locked.depth ? TRACE_FLAG_NESTED : 0) |
                    (event && event->is_preemption ? TRACE_FLAG_PREEMPTED : 0);
    record->wait_reason = event ? event->wait_reason : 0;
    ring_submit(record);
}

static __always_inline void trace_gap(struct worker *worker, bool is_back, __u64 from_ns,
                                      __u64 now_ns)
{
    struct current_fiber *current = &worker->locked.current;
    struct event_record *record = trace_fiber(worker, SECTION_OS, TRACED_GAP, current->id,
                                              current->group, now_ns - from_ns, now_ns);
    if (!record)
        return;

    record->word = worker->locked.phase;
    record->next_cpu = is_back ? record->cpu : 0;
    record->cpu = worker->sched.left_cpu;
    ring_submit(record);
}

/* The worker is about to be in `phase`, which may be the one that it is in. */
__noinline int trace_phase(struct worker *worker, __u32 phase, __u64 now_ns)
{
    struct target *target = worker ? target_at(worker->target) : NULL;
    if (!trace_sections || !target || !target->window.probing || !worker->locked.current.id)
        return 0;

    __u64 since_ns = later(worker->locked.since_ns, target->window.start_ns);
    bool was_in_gap = PHASE_IS_GAP(worker->locked.phase);

    now_ns = later(now_ns, since_ns);
    if (!worker->locked.current.traced_ns && phase != PHASE_NONE &&
        (was_in_gap || phase <= PHASE_THROTTLED))
        trace_open(worker, TRACED_RESUME, worker->locked.phase, -1, was_in_gap ? since_ns : now_ns);
    if (was_in_gap && phase != worker->locked.phase && now_ns > since_ns)
        trace_gap(worker, phase == PHASE_CPU, since_ns, now_ns);
    if (phase == PHASE_SYSCALL || phase == PHASE_GC)
        trace_close(worker, phase, NULL, now_ns);
    return 0;
}

/* A fiber has been made current. If it was paused, its slice goes on. */
__noinline int trace_run(struct worker *worker, bool was_paused, __s64 queued_ns, __u64 now_ns)
{
    if (trace_sections && worker)
        trace_open(worker, was_paused ? TRACED_RESUME : TRACED_RUN, PHASE_SYSCALL, queued_ns,
                   later(now_ns, worker->locked.since_ns));
    return 0;
}

/* The current fiber is about to leave it. */
__noinline int trace_stop(struct worker *worker, struct event *event, __u64 now_ns)
{
    if (!trace_sections || !worker)
        return 0;

    __u32 phase = !event                       ? PHASE_OTHER
                  : event->kind == EVENT_EXIT  ? PHASE_NONE
                  : event->kind == EVENT_PAUSE ? PHASE_SYSCALL
                                               : event->phase;
    trace_close(worker, phase, event, now_ns);
    return 0;
}

/* A spawn, a wake-up or a steal. */
__noinline int trace_waiting(struct worker *worker, struct event *event, __u32 group, __u64 now_ns)
{
    if (!trace_sections || !worker || !event)
        return 0;

    enum traced what = event->kind == EVENT_SPAWN   ? TRACED_SPAWN
                       : event->kind == EVENT_READY ? TRACED_READY
                                                    : TRACED_STEAL;
    struct event_record *record =
        trace_fiber(worker, SECTION_SCHED, what, event->id, group, 0, now_ns);
    if (record) {
        record->other = what == TRACED_READY ? worker->locked.current.id : event->other;
        ring_submit(record);
    }
    return 0;
}

static __always_inline __u32 section_of_call(enum traced_call call)
{
    return call < CALL_HEAP_RESIZE    ? SECTION_SCHED
           : call == CALL_HEAP_RESIZE ? SECTION_GC
                                      : SECTION_ALLOC;
}

/* A call that an adapter tells of once it has ended. */
struct call {
    __u64 fiber, other;
    __u64 duration_ns; /* 0 if unknown */
    __u32 kind, group;
};

static __always_inline void trace_call(struct worker *worker, const struct call *call, __u64 now_ns)
{
    if (trace_sections && !worker->news.is_traced)
        trace_thread(worker, bpf_get_current_task_btf());

    struct event_record *record = trace_fiber(worker, section_of_call(call->kind), TRACED_CALL,
                                              call->fiber, call->group, call->duration_ns, now_ns);
    if (!record)
        return;
    record->word = call->kind;
    record->other = call->other;
    ring_submit(record);
}

/* Sees each event before the state machine does. */
__noinline int trace_event(struct worker *worker, struct event *event, __u64 now_ns)
{
    if (!trace_sections || !worker || !event)
        return 0;
    if (!worker->news.is_traced)
        trace_thread(worker, bpf_get_current_task_btf());

    struct event_record *record = NULL;
    if (event->kind == EVENT_WORKER)
        record = trace_fiber(worker, SECTION_SCHED, TRACED_WORKER, 0, 0, 0, now_ns);
    else if (event->kind == EVENT_ALLOC)
        record = trace_fiber(worker, SECTION_ALLOC, TRACED_CALL, worker->locked.current.id,
                             worker->locked.current.group, 0, now_ns);
    if (!record)
        return 0;
    if (event->kind == EVENT_WORKER) {
        record->amount = event->queue_len;
        record->word = event->counter;
    } else {
        record->other = event->other;
        record->word = CALL_MALLOC;
    }
    ring_submit(record);
    return 0;
}

/* The collector's phases concern every fiber, so they pass that filter. */
static __always_inline void trace_gc(struct worker *worker, struct collector *gc, __u32 phase,
                                     __u64 since_ns, __u64 now_ns)
{
    if (!(trace_sections & SECTION_GC) ||
        now_ns - since_ns < load_options.trace_filter.min_duration_ns)
        return;

    struct event_record *record = trace_reserve(worker, TRACED_GC, now_ns);
    if (!record)
        return;
    record->amount = now_ns - since_ns;
    record->word = phase;
    record->fiber = gc->fiber;
    record->group =
        gc->fiber && gc->fiber == worker->locked.current.id ? worker->locked.current.group : 0;
    if (phase == GC_CYCLE) {
        record->heap_kib[0] = gc->first_heap_bytes >> 10;
        record->heap_kib[1] = gc->heap_bytes >> 10;
    }
    ring_submit(record);
}

static __always_inline void trace_note_cpu(__u16 *cpu)
{
    if (trace_sections)
        *cpu = bpf_get_smp_processor_id() + 1;
}
