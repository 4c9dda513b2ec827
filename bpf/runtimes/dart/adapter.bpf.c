/* The BPF half of the Dart adapter. A ref is the address of an Isolate, and an id its main port. */

#include "bpf/core/hit.h"
#include "bpf/core/name_read.h"
#include "bpf/runtimes/dart/tags.h"

/* How far into a message handler to look for its isolate. */
#define DART_HANDLER_WORDS 64

/* A ref that is odd is a tag itself, which no Thread holds yet. */
static __always_inline __u64 dart_tag_of(struct dart_config *config, reader_t reader, __u64 ref)
{
    if (ref & DART_HEAP_TAG)
        return ref;

    __u64 thread = PEEK(reader, __u64, ref + config->isolate_thread);
    return PEEK(reader, __u64, thread + config->thread_tag);
}

static __always_inline void dart_current(struct dart_config *config, reader_t reader, __u64 tls,
                                         struct fiber_snapshot *snapshot)
{
    __u64 thread = PEEK(reader, __u64, tls + config->tls_offset);
    __u64 isolate = thread ? PEEK(reader, __u64, thread + config->thread_owner) : 0;

    /* The thread keeps its isolate for a while after the probe that ends the slice. */
    if (!isolate || PEEK(reader, __u64, isolate + config->isolate_thread) != thread)
        return;
    snapshot->id = PEEK(reader, __u64, isolate + config->isolate_port);
    snapshot->ref = isolate;
    snapshot->phase = PHASE_CPU;
}

/* The VM counts no slices, but an idle worker sleeps between two slices of one isolate. */
static __always_inline void dart_inspect(struct dart_config *config, reader_t reader, __u64 tls,
                                         struct worker_snapshot *view)
{
    view->mark = view->rests;
}

static __always_inline void dart_group_key(struct dart_config *config, reader_t reader, __u64 ref,
                                           struct group_key *key)
{
    if (config->groups_by_tag)
        return dart_read_tag(config, reader, dart_tag_of(config, reader, ref), key->text);
    name_read(reader, key, PEEK(reader, __u64, ref + config->isolate_name), FOLD_UNITS_MAX,
              FOLD_UTF8);
}

static __always_inline __u32 dart_labels(struct dart_config *config, reader_t reader, __u64 ref,
                                         struct stack_label *labels)
{
    __builtin_memcpy(labels->key, DART_TAG_KEY, sizeof DART_TAG_KEY);
    __builtin_memset(labels->value, 0, sizeof labels->value);
    dart_read_tag(config, reader, dart_tag_of(config, reader, ref), labels->value);
    return labels->value[0] != 0;
}

struct dart_handler {
    struct dart_config *config;
    __u64 address;
};

/* The isolate at that offset in the handler, if it points back; otherwise 0. */
static __always_inline __u64 dart_owner_at(struct dart_handler *handler, __u32 offset)
{
    __u64 isolate = PEEK(NULL, __u64, handler->address + offset);
    __u64 back = PEEK(NULL, __u64, isolate + handler->config->isolate_handler);

    return back == handler->address ? isolate : 0;
}

static long dart_try_owner(__u32 word, struct dart_handler *handler)
{
    if (!dart_owner_at(handler, 8 * word))
        return 0;
    handler->config->handler_isolate = 8 * word;
    return 1;
}

static __noinline __u64 dart_task_isolate(struct dart_config *config, __u64 task)
{
    struct dart_handler handler = {config, PEEK(NULL, __u64, task + config->task_handler)};
    __u64 isolate = dart_owner_at(&handler, config->handler_isolate);

    /* The first offset found may be that of a field which only some handlers use for it. */
    if (isolate)
        return isolate;
    bpf_loop(DART_HANDLER_WORDS, dart_try_owner, &handler, 0);
    return dart_owner_at(&handler, config->handler_isolate);
}

SEC("uprobe")
int dart_probe(struct pt_regs *regs)
{
    struct hit hit;
    if (!hit_begin(regs, &hit))
        return 0;

    struct dart_config *config = &hit.target->config.dart;
    struct event event = {.kind = EVENT_REGROUP};
    __u64 first = C_ARG1(regs), second = C_ARG2(regs);
    barrier_var(first);
    barrier_var(second);

    if (hit.cookie == DART_SITE_TAG) {
        event.ref = PEEK(NULL, __u64, first + config->handle_object);
        hit_record(&hit, &event);
        return hit_end(&hit);
    }
    if (hit.cookie == DART_SITE_READY) {
        event.kind = EVENT_READY;
        if (config->is_task_indirect)
            second = PEEK(NULL, __u64, second);
        event.ref = dart_task_isolate(config, second);
    } else if (hit.cookie == DART_SITE_ENTER) {
        event.kind = EVENT_RUN;
        event.ref = PEEK(NULL, __u64, first + config->thread_owner);
    } else {
        __u64 tls = thread_pointer(bpf_get_current_task_btf());

        event.kind = (__u8)first ? EVENT_EXIT : EVENT_STOP;
        event.phase = PHASE_OTHER;
        event.wait_reason = event.kind == EVENT_STOP ? DART_WAIT_MESSAGE : 0;
        event.ref =
            PEEK(NULL, __u64, PEEK(NULL, __u64, tls + config->tls_offset) + config->thread_owner);
    }
    event.id = PEEK(NULL, __u64, event.ref + config->isolate_port);

    /* Isolate::InitIsolate enters a new isolate before it gives it a port. */
    if (event.ref && !event.id)
        return hit_end(&hit);
    /* Only a running isolate has a tag. */
    if (config->groups_by_tag && event.kind == EVENT_READY)
        event.ref = 0;
    hit_record(&hit, &event);
    /* With many isolates, one gives up its Thread between slices, and its tag with it. */
    if (config->groups_by_tag && event.kind == EVENT_RUN) {
        event.kind = EVENT_REGROUP;
        hit_record(&hit, &event);
    }
    return hit_end(&hit);
}

static const struct runtime_ops runtime_ops = {.current = dart_current,
                                               .inspect = dart_inspect,
                                               .group_key = dart_group_key,
                                               .labels = dart_labels};
