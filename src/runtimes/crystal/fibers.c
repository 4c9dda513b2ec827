/* Nothing is stopped, so each stack is read twice, and accepted only if both readings agree. */
#include "runtimes/crystal/fibers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/intern.h"
#include "runtimes/crystal/stacks.h"
#include "runtimes/crystal/waits.h"
#include "runtimes/group_name.h"
#include "target/proc/procfs.h"
#include "target/proc/thread_ids.h"
#include "target/proc/tls.h"

#define FIBERS_MAX (1 << 21)
#define QUEUE_MAX (1 << 21)
#define ATTEMPTS 4

struct worker {
    uint64_t inner_tid, current;
    pid_t tid;
    enum crystal_activity activity;
};

struct walk {
    const struct runtime *runtime;
    const struct crystal_config *config;
    struct listing *listing;
    struct unwinder *unwinder;
    VEC(struct worker) workers;
    struct intern queued, fibers;
};

struct stack {
    struct unwind_input from;
    struct unwind_result result;
    uint64_t frames[LISTED_FRAMES_MAX];
};

struct system_call {
    long number; /* -1 if the thread is not asleep in one */
    int timeout; /* if it is epoll_wait */
    uint64_t sp, ip;
};

struct ring {
    uint64_t buffer;
    uint32_t start, size, capacity;
};

/* 0 if there is no object, or it cannot be read. */
static uint64_t field(const struct runtime *runtime, uint64_t object, uint64_t offset, size_t size)
{
    uint64_t value = 0;

    return object && process_read(runtime->process, object + offset, &value, size) ? value : 0;
}

static uint64_t word(const struct walk *walk, uint64_t object, uint64_t offset)
{
    return field(walk->runtime, object, offset, sizeof(uint64_t));
}

static uint32_t number(const struct walk *walk, uint64_t object, uint64_t offset)
{
    return field(walk->runtime, object, offset, sizeof(uint32_t));
}

static uint64_t follow(const struct walk *walk, uint64_t object, const struct crystal_path *path)
{
    for (size_t i = 0; i < CRYSTAL_PATH_MAX && path->fields[i]; i++)
        object = word(walk, object, path->fields[i]);
    return object;
}

/* NULL if it cannot be read. */
static uint64_t *read_ring(const struct walk *walk, struct ring ring, size_t *length)
{
    uint64_t start = ring.start, size = ring.size, capacity = ring.capacity, buffer = ring.buffer;

    if (!capacity != !buffer || size > capacity || start > capacity || size > QUEUE_MAX)
        return NULL;

    uint64_t *queue = xcalloc(size + 1, sizeof *queue);
    size_t first = MIN(size, capacity - start);
    const struct process *process = walk->runtime->process;

    if ((first && !process_read(process, buffer + 8 * start, queue, 8 * first)) ||
        (size > first && !process_read(process, buffer, queue + first, 8 * (size - first)))) {
        free(queue);
        return NULL;
    }
    /* The slots of fibers that were dequeued meanwhile have been cleared. */
    *length = 0;
    for (size_t i = 0; i < size; i++) {
        if (queue[i])
            queue[(*length)++] = queue[i];
    }
    return queue;
}

static struct ring deque_ring(const struct walk *walk, uint64_t deque)
{
    const struct crystal_config *config = walk->config;

    return (struct ring){
        word(walk, deque, config->deque_buffer), number(walk, deque, config->deque_start),
        number(walk, deque, config->deque_size), number(walk, deque, config->deque_capacity)};
}

static struct ring runnables_ring(const struct walk *walk, uint64_t queue)
{
    const struct crystal_contexts *contexts = &walk->config->contexts;
    uint32_t head = number(walk, queue, contexts->queue_head);

    return (struct ring){queue + contexts->queue_buffer, head % CRYSTAL_RING_SIZE,
                         number(walk, queue, contexts->queue_tail) - head, CRYSTAL_RING_SIZE};
}

/* Stops at a fiber that has been seen, so a context's queue is read once for all its threads. */
static void read_global_queue(struct walk *walk, uint64_t scheduler)
{
    const struct crystal_contexts *contexts = &walk->config->contexts;
    uint64_t queue = word(walk, scheduler, contexts->scheduler_global_queue);

    for (uint64_t fiber = word(walk, queue, contexts->global_head); fiber;
         fiber = word(walk, fiber, contexts->fiber_list_next)) {
        if (intern_count(&walk->queued) >= QUEUE_MAX || !intern_add_address(&walk->queued, fiber))
            break;
    }
}

/* NULL if the thread has no queue, or it cannot be read. */
static uint64_t *read_queues(struct walk *walk, uint64_t thread, uint64_t fiber, size_t *length)
{
    const struct crystal_contexts *contexts = &walk->config->contexts;

    if (!contexts->thread_scheduler) {
        uint64_t deque = follow(walk, thread, &walk->config->to_queue);

        return deque ? read_ring(walk, deque_ring(walk, deque), length) : NULL;
    }

    uint64_t scheduler = word(walk, thread, contexts->thread_scheduler);
    if (!scheduler || word(walk, scheduler, contexts->isolated_fiber) == fiber)
        return NULL;
    read_global_queue(walk, scheduler);
    return read_ring(walk, runnables_ring(walk, word(walk, scheduler, contexts->scheduler_queue)),
                     length);
}

/* /proc/TID/syscall has a thread's sp and ip only while the thread is in a system call. */
static struct system_call system_call_of(const struct walk *walk, pid_t tid)
{
    char name[48], text[256];
    uint64_t words[9] = {0}; /* the number, six arguments, sp and ip */
    AUTO_CLOSE int dir = procfs_open_live(walk->runtime->process->pid);

    snprintf(name, sizeof name, "../%d/syscall", tid);
    bool is_read = dir >= 0 && procfs_read(dir, name, text, sizeof text) > 0;
    char *at = text;

    for (size_t i = 0; is_read && i < ARRAY_SIZE(words); i++)
        words[i] = strtoull(at, &at, 0);
    return (struct system_call){words[7] ? (long)words[0] : -1, (int)words[4], words[7], words[8]};
}

/* Each thread begins on a fiber with the same empty proc. Only the first is the program's. */
static bool is_threads_own(const struct walk *walk, uint64_t fiber)
{
    uint64_t first = *(const uint64_t *)intern_bytes(&walk->fibers, 0);

    return fiber != first && word(walk, fiber, walk->config->fiber_proc) ==
                                 word(walk, first, walk->config->fiber_proc);
}

/* As in the BPF half, but only a fiber that has lost its scheduler runs alone. */
static enum crystal_activity activity_of(const struct walk *walk, pid_t tid, uint64_t thread,
                                         uint64_t fiber)
{
    const struct crystal_config *config = walk->config;
    const struct crystal_contexts *contexts = &config->contexts;

    if (config->to_event_base.fields[0])
        return number(walk, follow(walk, thread, &config->to_event_base), config->base_running_loop)
                   ? CRYSTAL_HOSTS_LOOP
                   : CRYSTAL_RUNS;

    struct system_call call = system_call_of(walk, tid);
    bool is_polling = SYSCALL_IS_EPOLL_WAIT(call.number);
    if (!contexts->thread_scheduler)
        return is_polling && call.timeout == -1 ? CRYSTAL_HOSTS_LOOP : CRYSTAL_RUNS;

    uint64_t scheduler = word(walk, thread, contexts->thread_scheduler);
    if (!scheduler)
        return call.number == SYSCALL_FUTEX || call.number < 0 || is_threads_own(walk, fiber)
                   ? CRYSTAL_SCHEDULES
                   : CRYSTAL_RUNS_ALONE;
    if (word(walk, scheduler, contexts->scheduler_loop_fiber) == fiber)
        return CRYSTAL_SCHEDULES;
    return word(walk, scheduler, contexts->isolated_fiber) == fiber &&
                   field(walk->runtime, scheduler, contexts->isolated_waiting, 1)
               ? CRYSTAL_HOSTS_LOOP
               : CRYSTAL_RUNS;
}

static void list_worker(struct walk *walk, const struct thread_id *id, uint64_t thread)
{
    uint64_t fiber = follow(walk, thread, &walk->config->to_current);
    struct worker worker = {id->inner_tid, fiber, id->tid,
                            activity_of(walk, id->tid, thread, fiber)};
    struct listed_worker listed = {id->inner_tid,
                                   .fiber = worker.activity <= CRYSTAL_RUNS_ALONE ? fiber : 0};
    AUTO_FREE uint64_t *queue = read_queues(walk, thread, fiber, &listed.queue_len);

    listed.queue = queue;
    listed.has_queue = queue != NULL;
    for (size_t i = 0; i < listed.queue_len; i++)
        intern_add_address(&walk->queued, queue[i]);
    *vec_push(&walk->workers) = worker;
    /* The monitor's thread, and those in the pool, have nothing to run. */
    if (queue || worker.activity != CRYSTAL_SCHEDULES)
        walk->listing->add_worker(walk->listing, &listed);
}

static void list_workers(struct walk *walk)
{
    const struct process *process = walk->runtime->process;
    AUTO_FREE thread_ids ids = thread_ids_read(process->pid);

    vec_each (id, &ids) {
        uint64_t tls = thread_pointer_of(process, id->tid);
        uint64_t thread = word(walk, tls, walk->config->tls_offset);

        walk->listing->lacks_workers |= !tls;
        if (thread)
            list_worker(walk, id, thread);
    }
}

static bool find_saved(const struct walk *walk, uint64_t fiber, struct stack *stack)
{
    const struct crystal_config *config = walk->config;
    uint64_t top = word(walk, fiber, config->fiber_stack_top);
    bool is_new = word(walk, top, config->saved_argument) == fiber;

    stack->from.ip = word(walk, top, config->saved_ip) - !is_new;
    stack->from.sp = top + config->saved_ip + sizeof top;
    stack->from.fp = word(walk, top, config->saved_fp);
    return top && number(walk, fiber, config->fiber_resumable) == 1;
}

static bool read_stack(const struct walk *walk, uint64_t fiber, const struct worker *host,
                       struct stack *stack)
{
    struct system_call call = host ? system_call_of(walk, host->tid) : (struct system_call){0};

    stack->from = (struct unwind_input){.ip = call.ip, .sp = call.sp};
    if (host ? !call.sp : !find_saved(walk, fiber, stack))
        return false;
    stack->result = crystal_unwind_live(walk->runtime->process, walk->unwinder, stack->from,
                                        stack->frames, LISTED_FRAMES_MAX);
    return true;
}

static enum stack_status settle_stack(const struct walk *walk, uint64_t fiber,
                                      const struct worker *host, struct stack *stack)
{
    struct stack again;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!read_stack(walk, fiber, host, stack) || !read_stack(walk, fiber, host, &again) ||
            stack->from.sp != again.from.sp || stack->result.count != again.result.count ||
            memcmp(stack->frames, again.frames, again.result.count * sizeof *again.frames) != 0)
            continue;
        return !stack->result.count         ? STACK_UNAVAILABLE
               : stack->result.is_truncated ? STACK_TRUNCATED
                                            : STACK_COMPLETE;
    }
    return STACK_CHANGING;
}

/* Above the event loop's caller lie the frames of libevent and of the C library. */
static enum crystal_wait wait_of(const struct walk *walk, const struct listed_fiber *fiber,
                                 bool hosts_loop)
{
    enum crystal_wait wait = CRYSTAL_WAIT_UNKNOWN;

    for (size_t first = 0; !wait && first < fiber->frame_count && (hosts_loop || !first); first++)
        wait =
            crystal_waits_of_stack(walk->config, fiber->frames + first, fiber->frame_count - first);
    return wait;
}

/* As crystal_block() in the BPF half. */
static uint64_t block_of(const struct walk *walk, uint64_t fiber)
{
    const struct crystal_config *config = walk->config;
    uint64_t block = word(walk, fiber, config->fiber_proc);

    for (size_t i = 0; i < CRYSTAL_WRAPPERS_MAX; i++) {
        if (block == config->wrappers[i].block)
            return word(walk, word(walk, fiber, config->fiber_proc + sizeof block),
                        config->wrappers[i].closure_block);
    }
    return block;
}

/* The closure of a scheduler's own fiber holds that scheduler, even before it has started. */
static bool is_runtimes_own(const struct walk *walk, uint64_t fiber)
{
    uint64_t closure = word(walk, fiber, walk->config->fiber_proc + sizeof closure);

    return walk->config->contexts.thread_scheduler &&
           (word(walk, word(walk, closure, 0), walk->config->contexts.scheduler_loop_fiber) ==
                fiber ||
            is_threads_own(walk, fiber));
}

static void list_fiber(const struct walk *walk, uint64_t address)
{
    const struct crystal_config *config = walk->config;
    const struct worker *host = NULL;
    struct stack stack = {0};
    uint64_t name = word(walk, address, config->fiber_name);
    struct listed_fiber fiber = {
        .id = address,
        .phase = PHASE_CPU,
        .name_address = name ? name | CRYSTAL_STRING : block_of(walk, address),
        .stack_status = STACK_RUNNING,
        .frames = stack.frames,
    };

    vec_each (worker, &walk->workers)
        host = worker->current == address ? worker : host;
    if (host ? host->activity == CRYSTAL_SCHEDULES : is_runtimes_own(walk, address))
        return;
    if (host ? host->activity == CRYSTAL_RUNS
             : number(walk, address, config->fiber_resumable) == 0) {
        fiber.worker_tid = host ? host->inner_tid : 0;
        walk->listing->add_fiber(walk->listing, &fiber);
        return;
    }
    fiber.stack_status = settle_stack(walk, address, host, &stack);
    fiber.frame_count = fiber.stack_status <= STACK_TRUNCATED ? stack.result.count : 0;

    enum crystal_wait wait = wait_of(walk, &fiber, host != NULL);

    fiber.phase =
        intern_has_address(&walk->queued, address) ? PHASE_QUEUED : crystal_wait_phase(wait);
    if (host && host->activity == CRYSTAL_RUNS_ALONE) {
        fiber.phase = PHASE_SYSCALL;
        fiber.worker_tid = host->inner_tid;
    }
    fiber.reason = fiber.phase == PHASE_QUEUED ? NULL : walk->runtime->wait_words[wait];
    if (wait != CRYSTAL_WAIT_IDLE)
        walk->listing->add_fiber(walk->listing, &fiber);
}

/* A fiber that ends keeps its link until it is collected, so the walk can go on from there. */
static bool read_list(struct walk *walk, uint64_t fiber)
{
    uint32_t type = number(walk, fiber, 0);

    for (; fiber; fiber = word(walk, fiber, walk->config->fiber_next)) {
        if (intern_count(&walk->fibers) == FIBERS_MAX || number(walk, fiber, 0) != type ||
            !intern_add_address(&walk->fibers, fiber))
            return false;
    }
    return true;
}

int crystal_fibers_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    const struct crystal_config *config = &runtime->config.crystal;
    struct walk walk = {runtime, config, .listing = listing};
    bool is_read = false;

    for (int attempt = 0; !is_read && attempt < ATTEMPTS; attempt++) {
        uint64_t first = word(&walk, word(&walk, config->fibers, 0), config->list_head);

        intern_clear(&walk.fibers);
        is_read = first && read_list(&walk, first);
    }
    if (is_read) {
        size_t done = 0, count = intern_count(&walk.fibers);

        walk.unwinder = unwinder_open(runtime->process);
        list_workers(&walk);
        for (; done < count && (done % 256 != 0 || !listing->must_stop(listing)); done++) {
            uint64_t fiber = *(const uint64_t *)intern_bytes(&walk.fibers, done);

            if (field(runtime, fiber, config->fiber_alive, 1) == 1)
                list_fiber(&walk, fiber);
        }
        listing->unread_fibers = count - done;
    }
    unwinder_close(walk.unwinder);
    intern_clear(&walk.fibers);
    intern_clear(&walk.queued);
    free(walk.workers.items);
    return is_read ? 0
                   : fail(error, STATUS_FAILED,
                          "cannot list the fibers of %s: Fiber.fibers is unreadable or damaged; "
                          "if the process was starting or ending, try again",
                          runtime->process->command);
}

/* A Fiber shows only that it has ended, not whether it is running, queued or parked. */
bool crystal_fibers_read_phase(struct runtime *runtime, uint64_t id, uint64_t fiber,
                               enum phase *phase)
{
    uint8_t alive;

    *phase = PHASE_NONE;
    return id == fiber &&
           process_read(runtime->process, fiber + runtime->config.crystal.fiber_alive, &alive, 1) &&
           alive != 1;
}

char *crystal_fibers_read_string(const struct runtime *runtime, uint64_t string)
{
    const struct crystal_config *config = &runtime->config.crystal;
    char text[GIVEN_NAME_BYTES] = {0};
    size_t size = field(runtime, string, config->string_size, sizeof(uint32_t));

    size = MIN(size, sizeof text - 1);
    return size && process_read(runtime->process, string + config->string_bytes, text, size)
               ? group_name_fold(text)
               : NULL;
}
