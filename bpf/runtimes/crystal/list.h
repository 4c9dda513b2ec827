/* Crystal's fibers are in a linked list, and keep no state. Each pass copies and annotates it. */
#pragma once

#include "bpf/core/list_pass.h"
#include "bpf/runtimes/crystal/threads.h"
#include "bpf/runtimes/crystal/waits.h"

/* A fiber takes two of the process's mappings, of which Linux allows 65,530 by default. */
#define CRYSTAL_LISTED_MAX (1 << 17)
#define CRYSTAL_PLACES_BITS 16
#define CRYSTAL_PLACES (1 << CRYSTAL_PLACES_BITS)
#define CRYSTAL_PLACE_TRIES 8

/* Of a fiber that is in a queue, or on whose stack the event loop runs. */
struct crystal_place {
    __u64 fiber;
    __u64 pass;      /* the place is free unless this is the current one */
    __u64 loop_slot; /* one of these two, or where the return address of the loop's call is */
};

#define CRYSTAL_IN_QUEUE 1
#define CRYSTAL_NO_SLOT 2

/* One pass is made at a time, so all targets share these. */
struct {
    __u64 owner, pass, count;
} crystal_list_copy;

ARRAY(crystal_fibers, BPF_MAP_TYPE_ARRAY, __u64, CRYSTAL_LISTED_MAX);

ARRAY(crystal_places, BPF_MAP_TYPE_ARRAY, struct crystal_place, CRYSTAL_PLACES);

/* Sets the fiber's `loop_slot` unless that is 0, and returns it. 0 if the fiber has no place. */
__noinline __u64 crystal_place(__u64 fiber, __u64 loop_slot)
{
    __u64 pass = crystal_list_copy.pass;
    __u64 first = fiber * 0x9e3779b97f4a7c15ULL >> (64 - CRYSTAL_PLACES_BITS);
    for (int i = 0; i < CRYSTAL_PLACE_TRIES; i++) {
        __u32 at = (first + i) % CRYSTAL_PLACES;
        struct crystal_place *place = bpf_map_lookup_elem(&crystal_places, &at);

        if (!place)
            return 0;
        if (place->pass == pass && place->fiber != fiber)
            continue;
        if (loop_slot)
            *place = (struct crystal_place){fiber, pass, loop_slot};
        return place->pass == pass ? place->loop_slot : 0;
    }
    return 0;
}

struct crystal_walk {
    struct crystal_config *config;
    reader_t reader;
    __u64 next;   /* a fiber, or a node in the kernel's list of threads */
    __u64 buffer; /* or the next fiber of a linked queue */
    __u32 start, capacity;
};

static long crystal_place_queued(__u32 i, struct crystal_walk *walk)
{
    if (!walk->reader || !walk->capacity)
        return 1;

    __u64 at = (walk->start + i) % walk->capacity;
    __u64 fiber = PEEK(walk->reader, __u64, walk->buffer + 8 * at);
    if (fiber)
        crystal_place(fiber, CRYSTAL_IN_QUEUE);
    return 0;
}

/* Each thread of a context leads to its queue, and all but the first find the work done. */
static long crystal_place_linked(__u32 i, struct crystal_walk *walk)
{
    if (!walk->reader || !walk->buffer || crystal_place(walk->buffer, 0))
        return 1;
    crystal_place(walk->buffer, CRYSTAL_IN_QUEUE);
    walk->buffer = PEEK(walk->reader, __u64, walk->buffer + walk->config->contexts.fiber_list_next);
    return 0;
}

static __always_inline void crystal_place_queues(struct crystal_walk *walk, reader_t reader,
                                                 __u64 thread)
{
    struct crystal_config *config = walk->config;
    struct crystal_contexts *contexts = &config->contexts;
    __u64 queue = crystal_queue(config, reader, thread);

    if (!queue)
        return;
    if (contexts->thread_scheduler) {
        __u64 global =
            crystal_global_queue(config, reader, crystal_scheduler(config, reader, thread));

        walk->buffer = CRYSTAL_FIELD(reader, __u64, global, contexts->global_head);
        bpf_loop(CRYSTAL_PLACES, crystal_place_linked, walk, 0);
        walk->buffer = queue + contexts->queue_buffer;
        walk->start = PEEK(reader, __u32, queue + contexts->queue_head);
        walk->capacity = CRYSTAL_RING_SIZE;
    } else {
        walk->buffer = PEEK(reader, __u64, queue + config->deque_buffer);
        walk->start = PEEK(reader, __u32, queue + config->deque_start);
        walk->capacity = PEEK(reader, __u32, queue + config->deque_capacity);
    }

    __u32 length = crystal_queue_length(config, reader, queue);
    bpf_loop(length < CRYSTAL_PLACES ? length : CRYSTAL_PLACES, crystal_place_queued, walk, 0);
}

static long crystal_visit_thread(__u32 i, struct crystal_walk *walk)
{
    struct crystal_config *config = walk->config;
    reader_t reader = walk->reader;
    struct list_head *node = (struct list_head *)walk->next;
    struct task_struct *task =
        (void *)node - bpf_core_field_offset(struct task_struct, thread_node);

    if (!reader)
        return 1;
    walk->next = (__u64)BPF_CORE_READ(node, next);

    __u64 thread = crystal_thread(config, reader, distant_thread_pointer(task));
    __u64 fiber = crystal_follow(reader, thread, &config->to_current);
    if (!fiber)
        return 0;

    struct pt_regs *regs = distant_registers(task, reader);
    if (crystal_activity(config, reader, thread, fiber, regs) == CRYSTAL_HOSTS_LOOP)
        crystal_place(fiber, crystal_loop_slot(config, reader, SAVED_STACK_POINTER(regs))
                                 ?: CRYSTAL_NO_SLOT);
    crystal_place_queues(walk, reader, thread);
    return 0;
}

/* A fiber that ends keeps its link until it is collected, so the walk can go on from there. */
static long crystal_copy_fiber(__u32 i, struct crystal_walk *walk)
{
    __u64 *copy = bpf_map_lookup_elem(&crystal_fibers, &i);

    if (!copy || !walk->reader || !walk->next)
        return 1;
    *copy = walk->next;
    crystal_list_copy.count = i + 1;
    walk->next = PEEK(walk->reader, __u64, walk->next + walk->config->fiber_next);
    return 0;
}

static __always_inline struct target *crystal_target(struct crystal_config *config)
{
    return (void *)config - __builtin_offsetof(struct target, config);
}

/* `list` becomes the id of the type Fiber. */
static __always_inline __u64 crystal_list(struct crystal_config *config, reader_t reader,
                                          __u64 *list)
{
    struct crystal_walk walk = {config, .reader = reader};
    struct target *target = crystal_target(config);

    walk.next = crystal_first_fiber(config, reader);
    if (!reader || !walk.next)
        return 0;
    *list = PEEK(reader, __u32, walk.next);
    if (!fiber_scan_goes_on(target) || crystal_list_copy.owner != target->index) {
        crystal_list_copy.owner = target->index;
        bpf_loop(CRYSTAL_LISTED_MAX, crystal_copy_fiber, &walk, 0);
        if (walk.next)
            atomic_add(target->news.lost, 1);
    }

    crystal_list_copy.pass++;
    walk.next = (__u64)BPF_CORE_READ(reader, signal, thread_head.next);
    bpf_loop(BPF_CORE_READ(reader, signal, nr_threads), crystal_visit_thread, &walk, 0);
    return crystal_list_copy.count;
}

/* Where a waiting fiber's innermost return address is. 0 if it is running. */
static __always_inline __u64 crystal_slot_of(struct crystal_config *config, reader_t reader,
                                             __u64 fiber)
{
    __u64 place = crystal_place(fiber, 0);

    if (place == CRYSTAL_IN_QUEUE || !crystal_is_suspended(config, reader, fiber))
        return place;
    return PEEK(reader, __u64, fiber + config->fiber_stack_top) + config->saved_ip;
}

/* The closure of a scheduler's own fiber holds that scheduler. */
static __always_inline bool crystal_is_runtimes_own(struct crystal_config *config, reader_t reader,
                                                    __u64 fiber)
{
    if (!config->contexts.thread_scheduler)
        return false;

    __u64 closure = PEEK(reader, __u64, fiber + config->fiber_proc + 8);
    return CRYSTAL_FIELD(reader, __u64, CRYSTAL_FIELD(reader, __u64, closure, 0),
                         config->contexts.scheduler_loop_fiber) == fiber ||
           crystal_is_threads_own(config, reader, fiber);
}

static __always_inline void crystal_listed(struct crystal_config *config, reader_t reader,
                                           __u64 list, __u64 index, struct fiber_snapshot *snapshot)
{
    struct target *target = crystal_target(config);
    __u32 at = index;
    __u64 *copy = bpf_map_lookup_elem(&crystal_fibers, &at);

    snapshot->id = 0;
    if (!copy)
        return;

    __u64 fiber = *copy;
    __u64 slot = crystal_slot_of(config, reader, fiber);
    if (!slot || PEEK(reader, __u32, fiber) != list || !crystal_is_alive(config, reader, fiber))
        return;
    /* Samples of the queues count these. A scan adds the fibers that yield through a timer. */
    if (slot == CRYSTAL_IN_QUEUE && target->settings.shows_queues && !target->fiber_scan.is_seeding)
        return;
    /* Until its first enqueue a fiber has not been spawned, and waits for nothing. */
    if (slot != CRYSTAL_IN_QUEUE && crystal_is_new(config, reader, fiber))
        return;

    __u32 wait =
        slot == CRYSTAL_IN_QUEUE ? CRYSTAL_WAIT_YIELD : crystal_wait_at(config, reader, slot);
    if (wait ? wait != CRYSTAL_WAIT_IDLE : !crystal_is_runtimes_own(config, reader, fiber))
        *snapshot = (struct fiber_snapshot){fiber, fiber, .phase = crystal_wait_phase(wait)};
}

/* A fiber that has a thread is on its own stack. */
static __always_inline void crystal_resting(struct crystal_config *config, reader_t reader,
                                            __u64 tls, __u64 ref, struct stack_registers *registers)
{
    __u64 slot = tls ? 0 : crystal_slot_of(config, reader, ref);

    if (slot <= CRYSTAL_NO_SLOT)
        return;
    registers->ip = PEEK(reader, __u64, slot);
    registers->sp = slot + 8;
    if (crystal_is_suspended(config, reader, ref))
        registers->fp = PEEK(reader, __u64, slot - config->saved_ip + config->saved_fp);
}
