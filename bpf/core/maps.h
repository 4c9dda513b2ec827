/* The maps, and taking records from their pools. */
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/abi/fiber.h"
#include "bpf/abi/globals.h"
#include "bpf/abi/target.h"
#include "bpf/abi/worker.h"
#include "bpf/arch/atomics.h"

/* Linux 6.1 refuses many of the loops that clang lays out, so short ones are written out. */
#define UNROLLED _Pragma("clang loop unroll(full)")

/* Linux 6.1 refuses a pointer to the stack in r0, even from a function that returns nothing. */
static __always_inline void clear_r0(void)
{
#ifdef __bpf__
    asm volatile("r0 = 0" ::: "r0");
#endif
}

static __always_inline __u64 later(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

/* An array that user space maps into its own memory, and name_at(index) to look into it. */
#define SHARED_ARRAY(map, name, entries)                           \
    struct {                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                          \
        __uint(map_flags, BPF_F_MMAPABLE);                         \
        __uint(max_entries, entries);                              \
        __type(key, __u32);                                        \
        __type(value, struct name);                                \
    } map SEC(".maps");                                            \
    static __always_inline struct name *name##_at(__u32 index)     \
    {                                                              \
        return index ? bpf_map_lookup_elem(&(map), &index) : NULL; \
    }

#define HASH(map, key_type, value_type, entries) \
    struct {                                     \
        __uint(type, BPF_MAP_TYPE_HASH);         \
        __uint(map_flags, BPF_F_NO_PREALLOC);    \
        __uint(max_entries, entries);            \
        __type(key, key_type);                   \
        __type(value, value_type);               \
    } map SEC(".maps")

#define ARRAY(map, map_type, value_type, entries) \
    struct {                                      \
        __uint(type, map_type);                   \
        __uint(max_entries, entries);             \
        __type(key, __u32);                       \
        __type(value, value_type);                \
    } map SEC(".maps")

SHARED_ARRAY(targets, target, TARGETS_MAX)
SHARED_ARRAY(workers, worker, WORKERS_MAX)
SHARED_ARRAY(groups, group, GROUPS_MAX)
SHARED_ARRAY(rows, fiber_row, ROWS_MAX)
SHARED_ARRAY(histograms, histograms, HISTOGRAMS_MAX)

HASH(target_by_tgid, __u32, __u32, TARGETS_MAX);
HASH(group_by_key, struct group_lookup, __u32, GROUPS_MAX);
HASH(fibers, struct fiber_key, struct fiber, FIBERS_MAX);

struct more_fibers {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct fiber_key));
    __uint(value_size, sizeof(struct fiber));
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct more_fibers);
} more_fibers_slot SEC(".maps");

/* Task-local, so that a reused thread id inherits nothing. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} worker_by_task SEC(".maps");

/* Only says whose record has news. If it fills up, user space looks at every target. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, DOORBELL_BYTES);
} doorbell SEC(".maps");

/* Wakes the guard when a token bucket is spent. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, DOORBELL_BYTES);
} alarm SEC(".maps");

const volatile struct load_options load_options SEC(".rodata.options");
struct globals globals SEC(".data.globals");

/* Each object is built twice. Only the one for traces and profiles has their code. */
#ifndef RECORDING
#define RECORDING 0
#endif
#define trace_sections (RECORDING ? load_options.trace_sections : 0)
#define stack_sources (RECORDING ? load_options.stack_sources : 0)

static __always_inline void ring_doorbell(struct target *target)
{
    bpf_ringbuf_output(&doorbell, &target->index, sizeof target->index, BPF_RB_FORCE_WAKEUP);
}

/* Returns 0 unless more than `reserve` indices are free. With unrelated targets they must also
 * be more than the target holds, so that however greedy some are, there is room for the next. */
__noinline __u32 pool_take(__u32 table, __u32 reserve, __u32 target)
{
    if (table >= TABLES)
        return 0;

    struct pool *pool = &globals.pools[table];
    __u32 *held = &pool->held[target % TARGETS_MAX];
    if (load_options.has_unrelated_targets && *held > reserve)
        reserve = *held;
    UNROLLED
    for (int attempt = 0; attempt < 4; attempt++) {
        __u32 head = load_acquire(pool->head);
        if (load_acquire(pool->tail) - head <= reserve)
            break;
        __u32 index = ONCE(pool->indices[head % POOL_SIZE]);
        if (atomic_swap_if(pool->head, head, head + 1)) {
            ++*held;
            return index;
        }
    }
    return 0;
}

static __always_inline bool passes_process_filter(struct task_struct *task)
{
    return globals.process_filter[(__u32)task->tgid % PROCESS_FILTER_SIZE];
}

/* The live target that a thread belongs to, or NULL. */
static __always_inline struct target *target_of(struct task_struct *task)
{
    __u32 tgid = task->tgid;
    __u32 *index = passes_process_filter(task) ? bpf_map_lookup_elem(&target_by_tgid, &tgid) : NULL;
    struct target *target = index ? target_at(*index) : NULL;

    return target && !target->news.ended_ns ? target : NULL;
}
