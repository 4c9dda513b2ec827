/* Which task is on a thread? Tokio keeps only its id there, so its header has to be looked for. */
#pragma once

#include "bpf/core/adapter.h"

#define TOKIO_KNOWN_TASKS 4096
#define TOKIO_KNOWN_THREADS 251
#define TOKIO_HINT_WORDS 32
#define TOKIO_STACK_WORDS (STACK_COPY_MAX / 8)

/* Hints that all targets share. Whatever they lead to is checked, so a collision only costs time.
 */
__u64 tokio_header_by_id[TOKIO_KNOWN_TASKS];
__u64 tokio_place_by_thread[TOKIO_KNOWN_THREADS + 5];

struct tokio_task {
    __u64 id, vtable;
    __u32 state, is_blocking;
};

#define TOKIO_VTABLE_OF(header) ((header) + __builtin_offsetof(struct tokio_header, vtable))

static __always_inline bool tokio_is_vtable(struct tokio_config *config, __u64 address)
{
    return address - config->first_vtable <= config->last_vtable - config->first_vtable;
}

/* False if there is no task at `address`. */
static __always_inline bool tokio_read_task(struct tokio_config *config, reader_t reader,
                                            __u64 address, struct tokio_task *task)
{
    union {
        struct tokio_header header;
        struct tokio_offsets offsets;
    } read;

    if (!peek(reader, &read.header, sizeof read.header, address) ||
        !tokio_is_vtable(config, read.header.vtable))
        return false;
    task->vtable = read.header.vtable;
    task->state = read.header.state;
    if (!peek(reader, &read.offsets, sizeof read.offsets,
              task->vtable + __builtin_offsetof(struct tokio_vtable, offsets)) ||
        read.offsets.id > TOKIO_ID_OFFSET_MAX)
        return false;
    task->is_blocking = TOKIO_IS_BLOCKING(read.offsets);
    return peek(reader, &task->id, sizeof task->id, address + read.offsets.id) && task->id;
}

/* A worker of the multi-thread scheduler is itself a blocking task, but no fiber. */
__noinline int tokio_is_worker_type(struct tokio_config *config, __u64 vtable)
{
    if (!config)
        return false;
    UNROLLED
    for (int i = 0; i < TOKIO_WORKER_TYPES_MAX; i++) {
        if (config->worker_types[i] == (__u32)(vtable - config->first_vtable + 1))
            return true;
    }
    return false;
}

struct tokio_search {
    struct tokio_config *config;
    reader_t reader;
    __u64 id, tls;
    struct tokio_task task;
};

/*
 * The poll function keeps the header in its frame or in a register. The frames around it are much
 * the same for each task, so the search starts where it last ended, however deep the stack is.
 */
static __always_inline long tokio_search_word(__u32 i, struct tokio_search *search, reader_t reader)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(reader ?: bpf_get_current_task_btf());
    __u64 slot = search->tls % TOKIO_KNOWN_THREADS, place, word = 0;

    barrier_var(slot);
    __u64 *hint = &tokio_place_by_thread[slot & 255];
    if (i < TOKIO_HINT_WORDS) {
        place = *hint + 8 * (i & 1 ? ~(__u64)(i / 2) : i / 2);
        peek(reader, &word, sizeof word, place);
    } else if (i < TOKIO_HINT_WORDS + GENERAL_REGISTERS) {
        place = *hint;
        bpf_probe_read_kernel(&word, sizeof word, (__u64 *)regs + (i - TOKIO_HINT_WORDS));
    } else {
        place = STACK_POINTER(regs) + 8ULL * (i - TOKIO_HINT_WORDS - GENERAL_REGISTERS);
        if (!peek(reader, &word, sizeof word, place))
            return 1;
    }
    /* A read that faults is slow, so what cannot be an address is not tried. */
    if (word % 8 || word >> USER_ADDRESS_BITS || word >> 21 == 0 ||
        !tokio_read_task(search->config, reader, word, &search->task) ||
        search->task.id != search->id || !(search->task.state & TOKIO_RUNNING))
        return 0;
    *hint = place;
    tokio_header_by_id[search->id % TOKIO_KNOWN_TASKS] = word;
    return 1;
}

READER_CALLBACKS(tokio_search_word, struct tokio_search)

/* The header that is known for the id, if it still is that task's. */
static __always_inline __u64 tokio_recall(struct tokio_search *search, reader_t reader)
{
    __u64 header = ONCE(tokio_header_by_id[search->id % TOKIO_KNOWN_TASKS]);

    return header && tokio_read_task(search->config, reader, header, &search->task) &&
                   search->task.id == search->id
               ? header
               : 0;
}

static __always_inline __u64 tokio_read_word(void *reader, __u64 address)
{
    return PEEK(reader, __u64, address);
}

/* Each `tls` below is the result of one of these two. 0: the thread has not been in the library. */
__noinline __u64 tokio_locals_here(struct tokio_config *config, __u64 thread_pointer)
{
    if (!config)
        return 0;

    __u64 base = tls_base(&config->slot, thread_pointer, tokio_read_word, NULL);
    return TOKIO_LOCALS(config, base);
}

static __noinline __u64 tokio_locals_there(struct tokio_config *config, reader_t reader,
                                           __u64 thread_pointer)
{
    __u64 base = reader ? tls_base(&config->slot, thread_pointer, tokio_read_word, reader) : 0;

    return TOKIO_LOCALS(config, base);
}

static __always_inline __u64 tokio_current_id(struct tokio_config *config, reader_t reader,
                                              __u64 tls)
{
    if (!tls || (config->has_id_tls && PEEK(reader, __u64, tls + config->has_id_tls) != 1))
        return 0;
    return PEEK(reader, __u64, tls + config->id_tls);
}

static __always_inline void tokio_sight(struct tokio_config *config, reader_t reader, __u64 tls,
                                        struct fiber_snapshot *snapshot)
{
    struct tokio_search search = {config, reader, tokio_current_id(config, reader, tls),
                                  .tls = tls};
    if (!search.id)
        return;

    __u64 header = tokio_recall(&search, reader);
    if (!header) {
        READER_LOOP(reader, TOKIO_STACK_WORDS, tokio_search_word, &search);
        header = tokio_recall(&search, reader);
    }
    /* The id is also set while a finished task's output is dropped. */
    if (!header || !(search.task.state & TOKIO_RUNNING) ||
        (search.task.is_blocking && tokio_is_worker_type(config, search.task.vtable)))
        return;

    snapshot->id = search.id;
    snapshot->ref = header;
    snapshot->phase = PHASE_CPU;
    if (search.task.is_blocking ||
        (config->has_budget_tls && !PEEK(reader, __u8, tls + config->has_budget_tls)))
        snapshot->phase = PHASE_SYSCALL;
}

/* Verified once, however many callers it has. */
__noinline int tokio_current_here(struct tokio_config *config, __u64 tls,
                                  struct fiber_snapshot *snapshot)
{
    if (config && snapshot)
        tokio_sight(config, NULL, tls, snapshot);
    return 0;
}

static __noinline void tokio_current_there(struct tokio_config *config, reader_t reader, __u64 tls,
                                           struct fiber_snapshot *snapshot)
{
    if (reader)
        tokio_sight(config, reader, tls, snapshot);
}

static __always_inline void tokio_current(struct tokio_config *config, reader_t reader,
                                          __u64 thread_pointer, struct fiber_snapshot *snapshot)
{
    if (reader)
        tokio_current_there(config, reader, tokio_locals_there(config, reader, thread_pointer),
                            snapshot);
    else
        tokio_current_here(config, tokio_locals_here(config, thread_pointer), snapshot);
}

/* The tick of the scheduler that runs the current task. */
__noinline __u64 tokio_mark(struct tokio_config *config, __u64 tls)
{
    if (!config)
        return 0;

    __u64 id = PEEK(NULL, __u64, tls + config->id_tls);
    struct tokio_task task;
    if (!tokio_read_task(config, NULL, tokio_header_by_id[id % TOKIO_KNOWN_TASKS], &task) ||
        task.id != id)
        return MARK_UNKNOWN;
    /* A blocking task has only one slice. */
    if (task.is_blocking)
        return 0;

    __u64 schedule = PEEK(NULL, __u64, task.vtable + 8);
    __u64 index = 0;
    while (index < TOKIO_SCHEDULERS_MAX && config->schedulers[index].schedule != schedule)
        index++;
    barrier_var(index);
    if (index >= TOKIO_SCHEDULERS_MAX)
        return MARK_UNKNOWN;

    struct tokio_scheduler *found = &config->schedulers[index];
    __u64 context = PEEK(NULL, __u64, tls + found->context_tls);
    __u64 core = context ? PEEK(NULL, __u64, context + found->context_core) : 0;
    return core ? PEEK(NULL, __u32, core + found->core_tick) : MARK_UNKNOWN;
}
