/*
 * The BPF half of the adapter for virtual threads. A ref is the address of a VirtualThread, which
 * holds only until the next collection.
 *
 * The watched word is JavaThread::_cont_entry, which Continuation.enterSpecial sets and clears. The
 * word that names the current thread would not do: JDK 21 also flips that within a slice, and once
 * it has been written, the thread that left can no longer be found.
 */

#include <linux/bpf_perf_event.h>

#include "bpf/core/hit.h"
#include "bpf/runtimes/jvm/queues.h"

static __always_inline void jvm_describe_stop(struct jvm_config *config, __u64 vthread,
                                              struct event *event)
{
    __u64 state = PEEK(NULL, __u32, vthread + config->vthread_state);

    barrier_var(state);
    event->kind = EVENT_STOP;
    event->phase = PHASE_OTHER;
    if (state < JVM_STATES && config->phases[state]) {
        event->phase = config->phases[state];
        event->wait_reason = state;
        return;
    }

    __u64 cont = jvm_field(&config->heap, NULL, vthread, config->vthread_cont);
    if (PEEK(NULL, __u8, cont + config->cont_done))
        event->kind = EVENT_EXIT;
}

/* False if the write was neither a mount nor an unmount. */
__noinline bool jvm_read_event(struct jvm_config *config, __u64 current_id, struct event *event)
{
    if (!config || !event)
        return false;

    __u64 thread = jvm_thread(config, NULL, thread_pointer(bpf_get_current_task_btf()));
    __u64 vthread = thread ? jvm_mounted(config, NULL, thread) : 0;
    bool is_inside = PEEK(NULL, __u64, thread + config->java_thread_entry);

    event->ref = vthread;
    event->id = vthread ? PEEK(NULL, __u64, vthread + config->thread_tid) : 0;
    if (!is_inside) {
        event->id = event->id ?: current_id;
        jvm_describe_stop(config, vthread, event);
        return event->id;
    }
    /* It is made current already if this is a continuation within its own, or a thread scan came
     * first. */
    event->kind = EVENT_RUN;
    return event->id && event->id != current_id;
}

/* Samples can miss every slice on the carriers of a custom scheduler, whose queues are unknown. */
__noinline int jvm_check_scheduler(struct target *target)
{
    if (!target)
        return 0;

    struct jvm_config *config = &target->config.jvm;
    __u64 thread = jvm_thread(config, NULL, thread_pointer(bpf_get_current_task_btf()));
    if (!jvm_readable_carrier(config, NULL, thread))
        target->news.unread_queue_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("perf_event")
int jvm_probe(struct bpf_perf_event_data *context)
{
    struct hit hit;
    if (!hit_begin_at_watchpoint(&hit))
        return 0;

    struct event event = {0};
    if (jvm_read_event(&hit.target->config.jvm, hit.worker->locked.current.id, &event))
        hit_record(&hit, &event);
    if (event.id && hit.worker->news.queue_len < 0)
        jvm_check_scheduler(hit.target);
    return hit_end(&hit);
}

static const struct runtime_ops runtime_ops = {.current = jvm_current,
                                               .inspect = jvm_inspect,
                                               .group_key = jvm_group_key,
                                               .queue = jvm_queue,
                                               .queued = jvm_queued,
                                               .resting = jvm_resting};
