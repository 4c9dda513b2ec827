/*
 * What the BPF half of an adapter provides, in bpf/runtimes/NAME/adapter.bpf.c: `runtime_ops`, and
 * a program NAME_probe, which hands events to the state machine (hit.h). NAME_probe is a uprobe
 * program, or a perf_event program if the runtime has watchpoints.
 *
 * The Makefile compiles that file together with bpf/progs/, with -DRUNTIME=NAME, into the runtime's
 * object. One more object has no adapter, and serves processes that have shown no runtime yet.
 */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/core/maps.h"

/*
 * Whose memory to read: NULL for the thread that we are running on. Another thread's can be read
 * only by a program that may sleep, so NULL must be a constant by the time that peek is compiled.
 */
typedef struct task_struct *reader_t;

static __always_inline bool peek(reader_t reader, void *out, __u32 size, __u64 address)
{
    if (reader)
        return bpf_copy_from_user_task(out, size, (void *)address, reader, 0) == 0;
    return bpf_probe_read_user(out, size, (void *)address) == 0;
}

/* 0 if it cannot be read: both helpers then zero their output. */
#define PEEK(reader, type, address)                    \
    ({                                                 \
        type value_;                                   \
        peek(reader, &value_, sizeof value_, address); \
        value_;                                        \
    })

/* Makes `step(i, context, reader)` a callback for READER_LOOP. It gets a copy for each kind of
 * reader, since a program that may not sleep must not reach bpf_copy_from_user_task. */
#define READER_CALLBACKS(step, type)                                    \
    static long step##_here(__u32 i, type *context)                     \
    {                                                                   \
        return step(i, context, NULL);                                  \
    }                                                                   \
    static long step##_there(__u32 i, type *context)                    \
    {                                                                   \
        return context->reader ? step(i, context, context->reader) : 1; \
    }

#define READER_LOOP(reader, count, step, context)         \
    ((reader) ? bpf_loop(count, step##_there, context, 0) \
              : bpf_loop(count, step##_here, context, 0))

/* As the phase of a fiber on a thread: a sleep now is for a pause that no probe tells of. */
#define SNAPSHOT_PAUSED PHASE_OTHER

/* A fiber, as found in the target's memory. */
struct fiber_snapshot {
    __u64 id;  /* 0: none */
    __u64 ref; /* whatever the adapter needs to find its group */
    /* On a thread: PHASE_SYSCALL if a sleep now would hold up nobody, PHASE_GC if it is doing the
     * collector's work, and otherwise PHASE_CPU. */
    __u32 phase;
    /* On a thread: a sleep now would be in the runtime's own code, as on one of its locks. */
    __u32 is_in_runtime;
};

/* As a mark: nothing tells this slice from the fiber's next. */
#define MARK_UNKNOWN (~0ULL)

/* What a runtime keeps about a worker anyway. The adapter sets what it has. */
struct worker_snapshot {
    __u64 rests; /* given at a sample: the thread's sleeps, less those seen within a slice */
    __u64 mark;  /* the same twice only if the fiber is still in the same slice */
    __s64 queue_len;
    __u64 slices, steals;
};

#ifndef RUNTIME
#define RUNTIME NONE
#endif
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define THIS_RUNTIME PASTE(RUNTIME_, RUNTIME)
#define HAS_ADAPTER (THIS_RUNTIME > 0)

typedef struct PASTE(RUNTIME, _config) config_t;

/* Any may be left out. The compiler inlines the calls. `tls` is a thread pointer. */
struct runtime_ops {
    /* Which fiber is on the thread? */
    void (*current)(config_t *config, reader_t reader, __u64 tls, struct fiber_snapshot *snapshot);
    void (*inspect)(config_t *config, reader_t reader, __u64 tls, struct worker_snapshot *view);

    /* `key` comes zeroed. But with `reuses_ids`, it may have the address of the id's earlier key: a
     * name that was keyed by address, because it was not resident, must keep that key. */
    void (*group_key)(config_t *config, reader_t reader, __u64 ref, struct group_key *key);

    /* The runtime's list of fibers: its length, or 0 if it cannot be read, and where it is. */
    __u64 (*list)(config_t *config, reader_t reader, __u64 *list);
    void (*listed)(config_t *config, reader_t reader, __u64 list, __u64 index,
                   struct fiber_snapshot *snapshot);

    /* Fills in the run queue of that number, from 0, among those that the thread's worker takes
     * fibers from. False after the last, and for a thread that is no worker or sleeps for lack of
     * work. `queue` comes zeroed but for `kept`, and may be left so. */
    bool (*queue)(config_t *config, reader_t reader, __u64 tls, __u32 number,
                  struct queue_snapshot *queue);
    /* The ref of the fiber at a position from the head, or 0. Not asked of a linked list. */
    __u64 (*queued)(config_t *config, reader_t reader, struct queue_snapshot *queue,
                    __u32 position);

    /* The registers of a fiber's own stack, if it has no thread (`tls` is 0) or its thread is on
     * another stack. Otherwise, or if unknown, they stay zero. If the fiber has just left this
     * thread, and its frames are still there below sp, they are the thread's own with that sp. */
    void (*resting)(config_t *config, reader_t reader, __u64 tls, __u64 ref,
                    struct stack_registers *registers);

    /* Fills up to STACK_LABELS_MAX of the fiber's profiler labels, and returns how many. */
    __u32 (*labels)(config_t *config, reader_t reader, __u64 ref, struct stack_label *labels);
};

static const struct runtime_ops runtime_ops;

#define RUNTIME_CALL(op, otherwise, target, ...) \
    (runtime_ops.op ? runtime_ops.op((config_t *)&(target)->config, __VA_ARGS__) : (otherwise))
#define runtime_current(...) RUNTIME_CALL(current, (void)0, __VA_ARGS__)
#define runtime_inspect(...) RUNTIME_CALL(inspect, (void)0, __VA_ARGS__)
#define runtime_group_key(...) RUNTIME_CALL(group_key, (void)0, __VA_ARGS__)
#define runtime_list(...) RUNTIME_CALL(list, 0, __VA_ARGS__)
#define runtime_listed(...) RUNTIME_CALL(listed, (void)0, __VA_ARGS__)
#define runtime_queue(...) RUNTIME_CALL(queue, false, __VA_ARGS__)
#define runtime_queued(...) RUNTIME_CALL(queued, 0, __VA_ARGS__)
#define runtime_resting(...) RUNTIME_CALL(resting, (void)0, __VA_ARGS__)
#define runtime_labels(...) RUNTIME_CALL(labels, 0, __VA_ARGS__)
