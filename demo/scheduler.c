/* Every probe of the demo is in this file: look for FIBERPROF_. */
#include "scheduler.h"

#include <fiberprof/probes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support.h"
#include "timers.h"

#define STACK_BYTES ((size_t)64 * 1024)
/* A busy worker looks at the global queue this often, so that nothing starves there. */
#define SLICES_PER_GLOBAL_POLL 32

static struct scheduler_options settings;
static struct worker *workers;
static struct run_queue global = {.lock = PTHREAD_MUTEX_INITIALIZER};
static _Atomic uint64_t last_id;
static _Atomic long live_fibers;
static _Atomic int parked_workers;
static _Atomic bool is_stopping;

static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_cond_t all_finished = PTHREAD_COND_INITIALIZER;

static _Thread_local struct worker *volatile own_worker;

/* Not inlined: a compiler would keep one thread's address of the variable across a switch. */
__attribute__((noinline)) static struct worker *this_worker(void)
{
    return own_worker;
}

/* For a counter with one writer, which needs no locked instruction. */
static void count(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, *counter + 1, memory_order_relaxed);
}

static void charge(struct fiber *fiber, int64_t *total_ns, int64_t time_ns)
{
    *total_ns += time_ns - fiber->since_ns;
    fiber->since_ns = time_ns;
}

static void queue_push(struct run_queue *queue, struct fiber *fiber)
{
    pthread_mutex_lock(&queue->lock);
    fiber_list_push(&queue->fibers, fiber);
    queue->length++;
    pthread_mutex_unlock(&queue->lock);
}

static struct fiber *queue_pop(struct run_queue *queue)
{
    if (queue->length == 0)
        return NULL;
    pthread_mutex_lock(&queue->lock);

    struct fiber *fiber = fiber_list_pop(&queue->fibers);
    if (fiber)
        queue->length--;
    pthread_mutex_unlock(&queue->lock);
    return fiber;
}

static void wake_all(pthread_cond_t *condition)
{
    pthread_mutex_lock(&sleep_lock);
    pthread_cond_broadcast(condition);
    pthread_mutex_unlock(&sleep_lock);
}

static void wake_a_worker(void)
{
    if (parked_workers == 0)
        return;
    pthread_mutex_lock(&sleep_lock);
    pthread_cond_signal(&work_arrived);
    pthread_mutex_unlock(&sleep_lock);
}

static void wait_until(pthread_cond_t *condition, int64_t deadline_ns)
{
    struct timespec deadline = timespec_of(deadline_ns);

    pthread_cond_clockwait(condition, &sleep_lock, CLOCK_MONOTONIC, &deadline);
}

static void make_runnable(struct fiber *fiber)
{
    struct worker *worker = this_worker();

    /* Before the push: after it, another worker may already be running the fiber. */
    FIBERPROF_READY(fiber->id);
    queue_push(worker ? &worker->queue : &global, fiber);
    wake_a_worker();
}

void fiber_wake(struct fiber *fiber)
{
    charge(fiber, &fiber->counts.parked_ns, now_ns());
    make_runnable(fiber);
}

struct fiber *fiber_self(void)
{
    const struct worker *worker = this_worker();

    return worker ? worker->running : NULL;
}

void fiber_spawn(const char *name, void (*function)(void *), void *argument)
{
    const struct fiber *parent = fiber_self();
    struct fiber *fiber = must(malloc(sizeof *fiber));

    *fiber = (struct fiber){
        .id = ++last_id,
        .name = name,
        .function = function,
        .argument = argument,
        .since_ns = now_ns(),
    };
    live_fibers++;
    FIBERPROF_SPAWN(fiber->id, parent ? parent->id : 0, name);
    make_runnable(fiber);
}

static void leave(struct fiber *fiber, enum fiberprof_stop_reason reason)
{
    fiber->reason = reason;
    fiber->worker->clock_ns = now_ns();
    /* On the fiber's own stack, so that a profile of parked fibers shows where they wait. */
    FIBERPROF_STOP(fiber->id, reason);
    context_switch(&fiber->context, &fiber->worker->context);
}

void fiber_yield(void)
{
    leave(fiber_self(), FIBERPROF_STOP_YIELD);
}

void fiber_sleep(int64_t duration_ns)
{
    struct fiber *fiber = fiber_self();

    fiber->wake_ns = now_ns() + duration_ns;
    leave(fiber, FIBERPROF_STOP_TIMER);
}

void fiber_park(enum fiberprof_stop_reason reason, pthread_mutex_t *held)
{
    struct fiber *fiber = fiber_self();

    fiber->held = held;
    leave(fiber, reason);
}

static void fiber_main(void *argument)
{
    struct fiber *fiber = argument;

    fiber->function(fiber->argument);
    leave(fiber, FIBERPROF_STOP_EXIT);
}

static void run_slice(struct worker *worker, struct fiber *fiber)
{
    if (!fiber->stack) {
        fiber->stack = must(malloc(STACK_BYTES));
        context_init(&fiber->context, fiber->stack, STACK_BYTES, fiber_main, fiber);
    }
    count(&worker->slices);
    fiber->counts.slices++;
    fiber->counts.migrations += fiber->worker && fiber->worker != worker;
    fiber->worker = worker;
    worker->running = fiber;

    /* Every runtime needs this probe, and the STOP in leave(). */
    FIBERPROF_RUN(fiber->id, fiber->name);
    charge(fiber, &fiber->counts.queued_ns, now_ns());
    context_switch(&worker->context, &fiber->context);
    charge(fiber, &fiber->counts.run_ns, worker->clock_ns);
    worker->running = NULL;
}

static void retire(struct worker *worker, struct fiber *fiber)
{
    free(fiber->stack);
    if (settings.keeps_finished)
        fiber_list_push(&worker->finished, fiber);
    else
        free(fiber);
    if (--live_fibers == 0)
        wake_all(&all_finished);
}

/* Only now, with its registers saved and STOP fired, may other workers get hold of the fiber. */
static void put_away(struct worker *worker, struct fiber *fiber)
{
    switch (fiber->reason) {
    case FIBERPROF_STOP_YIELD:
        /* A fiber that stays runnable needs no READY. */
        queue_push(&worker->queue, fiber);
        if (worker->queue.length > 1)
            wake_a_worker();
        break;
    case FIBERPROF_STOP_TIMER:
        if (timers_add(fiber))
            wake_a_worker();
        break;
    case FIBERPROF_STOP_EXIT:
        retire(worker, fiber);
        break;
    default:
        pthread_mutex_unlock(fiber->held);
    }
}

/* Takes an even share of the global queue. */
static void poll_global(struct worker *worker)
{
    long share = (global.length + settings.workers - 1) / settings.workers;

    if (share == 0)
        return;
    FIBERPROF_WORKER(FIBERPROF_WORKER_POLLING_GLOBAL, worker->queue.length);
    count(&worker->external_polls);
    for (struct fiber *fiber; share-- > 0 && (fiber = queue_pop(&global));)
        queue_push(&worker->queue, fiber);
}

/* Takes half of the first queue that has any fibers, and returns one of them to run. */
static struct fiber *steal(struct worker *thief)
{
    struct fiber *first = NULL;

    for (int i = 1; i < settings.workers && !first; i++) {
        struct worker *victim = &workers[(thief - workers + i) % settings.workers];
        long half = (victim->queue.length + 1) / 2;

        for (struct fiber *fiber; half-- > 0 && (fiber = queue_pop(&victim->queue));) {
            FIBERPROF_STEAL(fiber->id, victim->tid);
            fiber->counts.steals++;
            count(&thief->steals);
            if (first)
                queue_push(&thief->queue, fiber);
            else
                first = fiber;
        }
    }
    return first;
}

static struct fiber *find_fiber(struct worker *worker)
{
    struct fiber *fiber;

    while ((fiber = timers_take(worker->clock_ns)))
        fiber_wake(fiber);
    if (worker->queue.length == 0 || worker->slices % SLICES_PER_GLOBAL_POLL == 0)
        poll_global(worker);
    fiber = queue_pop(&worker->queue);
    return fiber ? fiber : steal(worker);
}

static bool any_fiber_is_queued(void)
{
    for (int i = 0; i < settings.workers; i++)
        if (workers[i].queue.length > 0)
            return true;
    return global.length > 0;
}

static void park_worker(struct worker *worker)
{
    FIBERPROF_WORKER(FIBERPROF_WORKER_PARKING, worker->queue.length);
    count(&worker->parks);

    /* Whoever queues a fiber after this last look sees a parked worker, and wakes it. */
    pthread_mutex_lock(&sleep_lock);
    parked_workers++;
    if (!any_fiber_is_queued() && !is_stopping)
        wait_until(&work_arrived, timers_next_ns());
    parked_workers--;
    pthread_mutex_unlock(&sleep_lock);

    FIBERPROF_WORKER(FIBERPROF_WORKER_SEARCHING, worker->queue.length);
    worker->clock_ns = now_ns();
}

static void pin_to_allowed_cpu(int index)
{
    cpu_set_t cpus;
    int cpu = 0;

    if (sched_getaffinity(0, sizeof cpus, &cpus))
        err(EXIT_FAILURE, "cannot list the allowed CPUs");
    for (int skip = index % CPU_COUNT(&cpus); !CPU_ISSET(cpu, &cpus) || skip-- > 0;)
        cpu++;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus))
        err(EXIT_FAILURE, "cannot pin a worker to CPU %d", cpu);
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    int index = (int)(worker - workers);
    char name[32];

    own_worker = worker;
    worker->tid = gettid();
    snprintf(name, sizeof name, "worker-%d", index);
    pthread_setname_np(pthread_self(), name);
    if (settings.pins_workers)
        pin_to_allowed_cpu(index);

    while (!is_stopping) {
        struct fiber *fiber = find_fiber(worker);

        if (fiber) {
            run_slice(worker, fiber);
            put_away(worker, fiber);
        } else {
            park_worker(worker);
        }
    }
    return NULL;
}

struct worker *scheduler_start(const struct scheduler_options *options)
{
    settings = *options;
    workers = must(aligned_alloc(_Alignof(struct worker), settings.workers * sizeof *workers));
    for (int i = 0; i < settings.workers; i++)
        workers[i] = (struct worker){.queue.lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < settings.workers; i++) {
        int cause = pthread_create(&workers[i].thread, NULL, worker_main, &workers[i]);

        if (cause)
            errx(EXIT_FAILURE, "cannot start a worker: %s", strerror(cause));
    }
    return workers;
}

void scheduler_wait(int64_t deadline_ns)
{
    pthread_mutex_lock(&sleep_lock);
    while (live_fibers > 0 && now_ns() < deadline_ns)
        wait_until(&all_finished, deadline_ns);
    pthread_mutex_unlock(&sleep_lock);
}

void scheduler_stop(void)
{
    scheduler_wait(NEVER);
    is_stopping = true;
    wake_all(&work_arrived);
    for (int i = 0; i < settings.workers; i++)
        pthread_join(workers[i].thread, NULL);
}
