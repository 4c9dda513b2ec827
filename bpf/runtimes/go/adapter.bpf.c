/* The BPF half of the Go adapter. A ref is the address of a g. */

#include "bpf/core/hit.h"
#include "bpf/runtimes/go/labels.h"
#include "bpf/runtimes/go/queues.h"
#include "bpf/runtimes/go/stacks.h"
#include "bpf/runtimes/go/unwrap.h"

/* In a ref: the rest is the address of a set of labels, which no g holds yet. */
#define GO_REF_LABELS 1

static __always_inline __u32 go_status(struct go_config *config, reader_t reader, __u64 g)
{
    return PEEK(reader, __u32, g + config->g_atomicstatus) & ~GO_SCAN_BIT;
}

static __always_inline __u32 go_wait_phase(struct go_config *config, reader_t reader, __u64 g)
{
    __u64 reason = PEEK(reader, __u8, g + config->g_waitreason);

    barrier_var(reason);
    return reason < GO_WAIT_REASONS ? config->wait_phase[reason] : PHASE_OTHER;
}

/* Whether no call from Go into C is under way, so that any C code is the thread's own. */
static __always_inline bool go_has_no_c_call(struct go_config *config, reader_t reader, __u64 m)
{
    return PEEK(reader, __u32, m + config->m_ncgo) == 0;
}

/* A thread that is running elsewhere may have switched goroutines since its registers were saved.
 */
static __noinline bool go_can_name_there(struct go_config *config, reader_t reader, __u64 g)
{
    struct group_key key;
    struct go_key_search search = {config, reader, &key, {g}};

    return !reader || config->label_key_length || go_read_start(&search, reader);
}

static __always_inline void go_current(struct go_config *config, reader_t reader, __u64 tls,
                                       struct fiber_snapshot *snapshot)
{
    __u64 own_g = go_thread_g(config, reader, tls);
    __u64 m = own_g ? PEEK(reader, __u64, own_g + config->g_m) : 0;
    __u64 g = m ? PEEK(reader, __u64, m + config->m_curg) : 0;
    __u32 status = g ? go_status(config, reader, g) : 0;

    /* The collector's workers and assists call themselves waiting while they run. */
    if (status != GO_RUNNING && status != GO_SYSCALL && status != GO_COPYSTACK &&
        (status != GO_WAITING || go_wait_phase(config, reader, g) != PHASE_GC))
        return;
    /* A thread of C keeps its goroutine from one call to the next. */
    if (status == GO_SYSCALL && PEEK(reader, __u8, m + config->m_incgo) &&
        go_has_no_c_call(config, reader, m))
        return;
    /* Leave the naming to the next probe or sample: a wrapper's name would stick for good. */
    if (reader && status == GO_RUNNING && !go_can_name_there(config, reader, g))
        return;
    snapshot->id = PEEK(reader, __u64, g + config->g_goid);
    snapshot->ref = g;
    /* On the system stack, or holding or awaiting a lock of the runtime. */
    snapshot->is_in_runtime = own_g != g || PEEK(reader, __u32, m + config->m_locks);
    snapshot->phase = status == GO_SYSCALL   ? PHASE_SYSCALL
                      : status == GO_WAITING ? PHASE_GC
                                             : PHASE_CPU;
}

static __always_inline void go_inspect(struct go_config *config, reader_t reader, __u64 tls,
                                       struct worker_snapshot *view)
{
    if (reader)
        return;

    /* schedtick stands still while goroutines hand the P to one another. trackingSeq wraps, and up
     * to 1.25 also moves at each system call. */
    __u64 m = go_m(config, reader, tls);
    __u64 p = PEEK(reader, __u64, m + config->m_p);
    __u64 g = PEEK(reader, __u64, m + config->m_curg);
    view->mark = (__u64)PEEK(reader, __u32, p + config->p_schedtick) << 8 |
                 PEEK(reader, __u8, g + config->g_tracking_seq);
}

static __always_inline void go_group_key(struct go_config *config, reader_t reader, __u64 ref,
                                         struct group_key *key)
{
    struct go_key_search search = {config, reader, key, {ref}};

    if (!load_options.groups_by_label || !config->label_key_length)
        go_read_start(&search, reader);
    else
        go_read_label(&search, reader,
                      ref & GO_REF_LABELS ? ref - GO_REF_LABELS
                                          : PEEK(reader, __u64, ref + config->g_labels));
}

static __always_inline __u64 go_list(struct go_config *config, reader_t reader, __u64 *list)
{
    /* allgs only grows, and an array that it has outgrown is shorter, so the length comes first. */
    __u64 length = PEEK(reader, __u64, config->allgs + 8);

    *list = PEEK(reader, __u64, config->allgs);
    return *list && length >> 28 == 0 ? length : 0;
}

static __always_inline void go_listed(struct go_config *config, reader_t reader, __u64 list,
                                      __u64 index, struct fiber_snapshot *snapshot)
{
    __u64 g = PEEK(reader, __u64, list + 8 * index);
    __u32 status = go_status(config, reader, g);

    snapshot->id = 0;
    if (status == GO_RUNNABLE)
        snapshot->phase = PHASE_QUEUED;
    else if (status == GO_PREEMPTED)
        snapshot->phase = PHASE_GC;
    else if (status == GO_WAITING || status == GO_LEAKED)
        snapshot->phase = go_wait_phase(config, reader, g);
    else
        return;
    /* A waiting goroutine that has an m is doing the collector's work. */
    if (snapshot->phase == PHASE_GC && PEEK(reader, __u64, g + config->g_m))
        return;
    snapshot->id = PEEK(reader, __u64, g + config->g_goid);
    snapshot->ref = g;
}

struct go_steal {
    struct hit *hit;
    __u64 runq;
    __u32 tail, victim;
};

/* runqgrab has put the goroutines in the thief's queue, just past its tail. */
static long go_record_steal(__u32 i, struct go_steal *steal)
{
    struct go_config *config = &steal->hit->target->config.go;
    struct event event = {.kind = EVENT_STEAL, .other = steal->victim};

    peek(NULL, &event.ref, sizeof event.ref,
         steal->runq + 8ULL * ((steal->tail + i) % GO_RUNQ_SIZE));
    peek(NULL, &event.id, sizeof event.id, event.ref + config->g_goid);
    hit_record(steal->hit, &event);
    return 0;
}

static __always_inline void go_steals(struct hit *hit, __u64 m, __u32 count)
{
    struct go_config *config = &hit->target->config.go;
    __u64 p = PEEK(NULL, __u64, m + config->m_p);
    struct go_steal steal = {hit, p + config->p_runq, PEEK(NULL, __u32, p + config->p_runqtail), 0};

    if (trace_sections && hit->worker->probes.adapter_note) {
        __u64 victim = PEEK(NULL, __u64, hit->worker->probes.adapter_note + config->p_m);

        steal.victim = victim ? PEEK(NULL, __u64, victim + config->m_procid) : 0;
        hit->worker->probes.adapter_note = 0;
    }
    bpf_loop(count < GO_RUNQ_SIZE ? count : GO_RUNQ_SIZE, go_record_steal, &steal, 0);
}

static __always_inline void go_gc_event(__u32 site, struct event *event)
{
    event->kind = EVENT_GC;
    if (site == GO_SITE_STOP_WORLD) {
        event->gc_begins = 1 << GC_PAUSE;
    } else if (site == GO_SITE_START_WORLD) {
        event->gc_ends = 1 << GC_PAUSE;
    } else if (site == GO_SITE_GC_START) {
        event->gc_begins = 1 << GC_CYCLE;
    } else if (site == GO_SITE_MARK_START) {
        event->gc_ends = 1 << GC_SWEEP;
        event->gc_begins = 1 << GC_MARK;
    } else if (site == GO_SITE_SWEEP_START) {
        event->gc_ends = 1 << GC_MARK | 1 << GC_CYCLE;
        event->gc_begins = 1 << GC_SWEEP;
    } else {
        event->gc_ends = 1 << GC_SWEEP;
    }
}

/* How far this thread's CLOCK_MONOTONIC is ahead of the kernel's, in a time namespace. */
static __always_inline __s64 go_clock_offset_ns(void)
{
    if (!bpf_core_field_exists(struct time_namespace, offsets))
        return 0;

    struct time_namespace *space = bpf_get_current_task_btf()->nsproxy->time_ns;
    return space->offsets.monotonic.tv_sec * 1000000000 + space->offsets.monotonic.tv_nsec;
}

/* The wait that ends now, if it is the one in eight that Go has stamped. */
static __always_inline __u64 go_timed_wait_ns(struct hit *hit, __u64 g)
{
    __u64 since_ns = PEEK(NULL, __u64, g + hit->target->config.go.g_wait_stamp);

    if (!since_ns)
        return WAIT_UNTIMED;

    __s64 wait_ns = hit->now_ns + go_clock_offset_ns() - since_ns;
    return wait_ns > 0 ? wait_ns : WAIT_UNTIMED;
}

static __always_inline void go_event(struct hit *hit, __u64 g, struct event *event)
{
    struct go_config *config = &hit->target->config.go;

    event->ref = g;
    event->phase = PHASE_QUEUED;
    switch (hit->cookie) {
    case GO_SITE_RUN:
        event->kind = EVENT_RUN;
        if (hit->target->window.probing == PROBING_BURST && config->g_wait_stamp)
            event->other = go_timed_wait_ns(hit, g);
        break;
    case GO_SITE_COROUTINE:
    case GO_SITE_CALL_FROM_C:
        event->kind = EVENT_RUN;
        break;
    case GO_SITE_RETURN_TO_C:
        event->kind = EVENT_STOP;
        event->phase = PHASE_OTHER;
        break;
    case GO_SITE_PARK:
        event->kind = EVENT_STOP;
        event->phase = go_wait_phase(config, NULL, g);
        if (trace_sections)
            event->wait_reason = PEEK(NULL, __u8, g + config->g_waitreason);
        break;
    case GO_SITE_YIELD:
        event->kind = EVENT_STOP;
        /* wantAsyncPreempt also obeys the P's flag, which may have been meant for the last g. */
        event->is_preemption = PEEK(NULL, __u8, g + config->g_preempt) ||
                               PEEK(NULL, __u8, g + config->g_async_safe_point);
        break;
    case GO_SITE_SUSPEND:
        event->kind = EVENT_STOP;
        event->phase = PHASE_GC;
        event->is_preemption = true;
        break;
    case GO_SITE_SYSCALL_EXIT:
        event->kind = EVENT_PAUSE;
        break;
    case GO_SITE_EXIT:
        event->kind = EVENT_EXIT;
        break;
    case GO_SITE_CREATE:
        event->kind = EVENT_SPAWN;
        event->other = hit->worker->locked.current.id;
        break;
    case GO_SITE_READY:
        event->kind = EVENT_READY;
        break;
    case GO_SITE_SET_LABELS:
        event->kind = EVENT_REGROUP;
        event->ref = g + GO_REF_LABELS;
        return;
    default:
        event->kind = EVENT_WORKER;
        event->counter = hit->cookie == GO_SITE_WORKER_PARK ? WORKER_PARKS : WORKER_IO_POLLS;
        event->queue_len = -1;
        return;
    }

    struct current_fiber *current = &hit->worker->locked.current;
    event->id =
        current->id && current->ref == g ? current->id : PEEK(NULL, __u64, g + config->g_goid);
}

static __always_inline void go_record(struct hit *hit, __u64 g)
{
    struct event event = {0};

    if (hit->cookie >= GO_SITE_STOP_WORLD)
        go_gc_event(hit->cookie, &event);
    else
        go_event(hit, g, &event);
    hit_record(hit, &event);
}

SEC("uprobe")
int go_probe(struct pt_regs *regs)
{
    struct hit hit;
    if (!hit_begin(regs, &hit))
        return 0;

    struct go_config *config = &hit.target->config.go;
    __u64 first = GO_ARG1(regs), second = GO_ARG2(regs);
    barrier_var(first);
    barrier_var(second);
    __u64 g = hit.cookie == GO_SITE_CREATE ? second : first;

    if (hit.cookie & GO_COOKIE_HAS_REGISTER) {
        if ((hit.cookie & GO_COOKIE_MAY_FAIL) && IS_ZERO_FLAG_SET(regs))
            return hit_end(&hit);
        g = register_word(regs, hit.cookie >> GO_COOKIE_REGISTER_SHIFT);
        hit.cookie &= GO_COOKIE_SITE;
    }

    if (trace_sections && hit.cookie == GO_SITE_STEAL_FROM) {
        hit.worker->probes.adapter_note = first;
        return hit_end(&hit);
    }
    if (hit.cookie >= GO_SITE_COROUTINE && hit.cookie <= GO_SITE_STEAL) {
        __u64 m = go_m(config, NULL, thread_pointer(bpf_get_current_task_btf()));
        if (hit.cookie == GO_SITE_STEAL) {
            go_steals(&hit, m, first);
            return hit_end(&hit);
        }
        g = PEEK(NULL, __u64, m + config->m_curg);
        /* A call back from C that Go has called is a part of the caller's slice. */
        if (hit.cookie != GO_SITE_COROUTINE && !go_has_no_c_call(config, NULL, m))
            return hit_end(&hit);
        if (hit.cookie == GO_SITE_CALL_FROM_C && hit.worker->locked.current.id &&
            hit.worker->locked.current.ref == g)
            return hit_end(&hit);
    }

    go_record(&hit, g);
    return hit_end(&hit);
}

static const struct runtime_ops runtime_ops = {.current = go_current,
                                               .inspect = go_inspect,
                                               .group_key = go_group_key,
                                               .list = go_list,
                                               .listed = go_listed,
                                               .queue = go_queue,
                                               .queued = go_queued,
                                               .resting = go_resting,
                                               .labels = go_labels};
