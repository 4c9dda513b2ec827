#include "schedule.h"

#include <stdlib.h>
#include <string.h>

#define STEP_MAX_NS 20000

struct task {
    uint64_t id; /* 0: this slot is free */
    int group;
    enum phase wait; /* PHASE_CPU while it is on a thread, and not nested in */
    bool is_on_thread, is_woken_early, is_paused, is_named, may_block;
    int last_thread; /* -1: none */
    int64_t queued_ns, slice_ns;
    int64_t before_name[METRIC_COUNT];
};

struct thread {
    enum os_state os;
    bool is_in_syscall, is_held_by_pause, has_exited;
    int64_t gap_ns;
    struct task *stack[NESTING_MAX + 1];
    int depth;
};

struct truth truth;

static struct world {
    unsigned short random[3];
    unsigned features;
    struct task tasks[FAKE_LIST_LENGTH];
    struct thread threads[FAKE_THREADS];
    uint64_t last_id;
    int stopper;          /* the thread that has stopped the world, or -1 */
    int64_t preempted_ns; /* under the lock in the last hit, and not yet in the truth */
} world;

static const enum metric metric_of_phase[] = {
    [PHASE_CPU] = METRIC_CPU,
    [PHASE_BLOCKED] = METRIC_BLOCKED,
    [PHASE_PREEMPTED] = METRIC_PREEMPTED,
    [PHASE_THROTTLED] = METRIC_THROTTLED,
    [PHASE_SYSCALL] = METRIC_PARKED_SYSCALL,
    [PHASE_QUEUED] = METRIC_QUEUED,
    [PHASE_IO] = METRIC_PARKED_IO,
    [PHASE_TIMER] = METRIC_PARKED_TIMER,
    [PHASE_LOCK] = METRIC_PARKED_LOCK,
    [PHASE_CHANNEL] = METRIC_PARKED_CHANNEL,
    [PHASE_GC] = METRIC_PARKED_GC,
    [PHASE_OTHER] = METRIC_PARKED_OTHER,
};

int64_t schedule_random(int64_t limit)
{
    return nrand48(world.random) % limit;
}

static bool one_in(int64_t times)
{
    return schedule_random(times) == 0;
}

static bool has(enum feature feature)
{
    return world.features & feature;
}

static struct task *current(int thread)
{
    struct thread *own = &world.threads[thread];

    return own->depth ? own->stack[own->depth - 1] : NULL;
}

static uint64_t ref_of(const struct task *task)
{
    return task->is_named ? SCHEDULE_FIRST_GROUP + task->group : 0;
}

/* The truth. */

static void add_to(int64_t values[METRIC_COUNT], enum metric metric, int64_t amount)
{
    if (metric != METRIC_SLICE_MAX && metric != METRIC_GAP_MAX)
        values[metric] += amount;
    else if (amount > values[metric])
        values[metric] = amount;
}

/* `thread` is -1 for what happens on no worker. A group gets a fiber's past once it is named. */
static void add(struct task *task, int thread, enum metric metric, int64_t amount)
{
    add_to(truth.fibers[task->id - 1], metric, amount);
    add_to(task->is_named ? truth.groups[task->group] : task->before_name, metric, amount);
    if (task->is_named)
        add_to(truth.totals, metric, amount);
    if (thread >= 0)
        add_to(truth.workers[thread], metric, amount);
}

static void name(struct task *task)
{
    for (enum metric metric = 0; !task->is_named && metric < METRIC_COUNT; metric++) {
        truth.groups[task->group][metric] += task->before_name[metric];
        truth.totals[metric] += task->before_name[metric];
    }
    task->is_named = true;
}

/* Of the fiber that a thread is running. */
static enum phase phase_on(int thread)
{
    static const enum phase by_os[] = {PHASE_CPU, PHASE_BLOCKED, PHASE_PREEMPTED, PHASE_THROTTLED};
    const struct thread *own = &world.threads[thread];

    if (own->is_in_syscall)
        return PHASE_SYSCALL;
    return own->is_held_by_pause || world.stopper == thread ? PHASE_GC : by_os[own->os];
}

static void count_thread_time(int thread, int64_t ns)
{
    struct thread *own = &world.threads[thread];
    struct task *task = current(thread);
    enum phase phase = phase_on(thread);

    if (task ? phase == PHASE_SYSCALL : own->os != OS_RUNNING)
        truth.workers[thread][METRIC_IDLE] += ns;
    else if (!task && !own->has_exited)
        truth.workers[thread][METRIC_SCHEDULER] += ns;
    if (!task)
        return;
    add(task, thread, metric_of_phase[phase], ns);
    if (phase <= PHASE_THROTTLED)
        add(task, thread, METRIC_SLICE_MAX, task->slice_ns += ns);
    if (PHASE_IS_GAP(phase))
        add(task, thread, METRIC_GAP_MAX, own->gap_ns += ns);
}

static void count_time(int64_t ns)
{
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        count_thread_time(thread, ns);
    for (struct task *task = world.tasks; task < world.tasks + FAKE_LIST_LENGTH; task++) {
        if (!task->id)
            continue;
        truth.lives_ns[task->id - 1] += ns;
        if (task->wait != PHASE_CPU)
            add(task, -1, metric_of_phase[task->wait], ns);
        task->queued_ns += task->wait == PHASE_QUEUED ? ns : 0;
    }
    truth.pause_ns += world.stopper >= 0 ? ns : 0;
}

static void leave_cpu(int thread, enum os_state os)
{
    struct thread *own = &world.threads[thread];

    own->os = os;
    own->gap_ns = 0;
    own->is_held_by_pause = os == OS_SLEEPING && world.stopper >= 0;
    if (current(thread) && PHASE_IS_GAP(phase_on(thread)))
        add(current(thread), thread, METRIC_GAPS, 1);
}

static void count_preemption(int thread, int64_t gap_ns)
{
    leave_cpu(thread, OS_RUNNABLE);
    count_time(gap_ns);
    world.threads[thread].os = OS_RUNNING;
}

/* What the runtime does. A probe fires before the change that it tells of. */

static void show_memory(void)
{
    for (int thread = 0; thread < FAKE_THREADS; thread++) {
        const struct task *task = current(thread);

        fake.current[thread] =
            (struct fake_fiber){task ? task->id : 0, task ? ref_of(task) : 0,
                                world.threads[thread].is_in_syscall ? PHASE_SYSCALL : PHASE_CPU};
    }
    for (int i = 0; i < FAKE_LIST_LENGTH; i++) {
        const struct task *task = &world.tasks[i];

        fake.list[i] = (struct fake_fiber){task->id, ref_of(task), task->wait};
    }
}

/* An event counts as of the moment at which its probe has the worker's lock. */
static void fire(int thread, const struct task *task, struct event event)
{
    enum hit_moment moment = has(WITH_PREEMPTED_HITS) && one_in(4)
                                 ? HIT_BEFORE_LOCK + schedule_random(2)
                                 : HIT_UNDISTURBED;
    int64_t gap_ns = 1 + schedule_random(STEP_MAX_NS), before_ns = fake.now_ns;

    event.id = task ? task->id : 0;
    event.ref = task ? ref_of(task) : 0;
    if (has(WITH_MISSING_EVENTS) && one_in(5))
        return;
    fake_hit(thread, event, moment, gap_ns);
    if (fake.now_ns > before_ns && moment == HIT_BEFORE_LOCK)
        count_preemption(thread, gap_ns);
    else
        world.preempted_ns = fake.now_ns - before_ns;
}

static void after_action(int thread)
{
    if (world.preempted_ns)
        count_preemption(thread, world.preempted_ns);
    world.preempted_ns = 0;
    show_memory();
}

/* A random one that fits, or NULL. */
static struct task *pick(bool (*fits)(const struct task *task))
{
    int64_t first = schedule_random(FAKE_LIST_LENGTH);

    for (int i = 0; i < FAKE_LIST_LENGTH; i++) {
        struct task *task = &world.tasks[(first + i) % FAKE_LIST_LENGTH];

        if (fits(task))
            return task;
    }
    return NULL;
}

static bool is_free(const struct task *task)
{
    return !task->id;
}

static bool is_waiting(const struct task *task)
{
    return task->id && !task->is_on_thread;
}

static bool is_queued(const struct task *task)
{
    return is_waiting(task) && task->wait == PHASE_QUEUED;
}

static bool can_be_woken(const struct task *task)
{
    return is_waiting(task) ? !is_queued(task) : task->id && has(WITH_EARLY_WAKES) && one_in(4);
}

static void spawn(int thread)
{
    struct task *task = pick(is_free);

    if (!task || world.last_id == SCHEDULE_FIBERS_MAX)
        return;

    struct task born = {
        .id = has(WITH_REUSED_IDS) ? (uint64_t)(task - world.tasks) + 1 : ++world.last_id,
        .group = (int)schedule_random(SCHEDULE_GROUPS),
        .wait = one_in(4) ? PHASE_OTHER : PHASE_QUEUED,
        .is_named = !has(WITH_LATE_NAMES),
        .last_thread = -1,
    };
    fire(thread, &born, (struct event){.kind = EVENT_SPAWN, .phase = born.wait});
    *task = born;
    truth.spawns++;
}

static void wake(int thread, struct task *task)
{
    fire(thread, task, (struct event){.kind = EVENT_READY});
    task->is_woken_early = task->is_on_thread;
    if (task->wait != PHASE_CPU)
        task->wait = PHASE_QUEUED;
}

static void steal(int thread, struct task *task)
{
    fire(thread, task, (struct event){.kind = EVENT_STEAL});
    add(task, thread, METRIC_STEALS, 1);
}

static void run(int thread, struct task *task)
{
    struct thread *own = &world.threads[thread];
    struct task *outer = current(thread), named = *task;

    named.is_named = true;
    fire(thread, &named, (struct event){.kind = outer ? EVENT_NEST : EVENT_RUN});
    name(task);
    if (outer)
        outer->wait = outer->is_woken_early ? PHASE_QUEUED : PHASE_OTHER;
    if (!task->is_paused) {
        add(task, thread, METRIC_SLICES, 1);
        task->slice_ns = 0;
    }
    add(task, thread, METRIC_MIGRATIONS, task->last_thread >= 0 && task->last_thread != thread);
    truth.workers[thread][METRIC_QUEUED] += task->queued_ns;
    task->queued_ns = 0;
    task->wait = PHASE_CPU;
    task->last_thread = thread;
    task->is_on_thread = true;
    task->may_block = false;
    own->stack[own->depth++] = task;
}

static void stop(int thread, enum event_kind kind)
{
    struct task *task = current(thread);
    bool is_preemption = kind == EVENT_STOP && one_in(5);
    enum phase wait = kind == EVENT_PAUSE || is_preemption
                          ? PHASE_QUEUED
                          : PHASE_QUEUED + schedule_random(PHASE_OTHER - PHASE_QUEUED + 1);

    fire(thread, task, (struct event){.kind = kind, .phase = wait, .is_preemption = is_preemption});
    add(task, thread, METRIC_PREEMPTIONS, is_preemption);
    task->wait = task->is_woken_early ? PHASE_QUEUED : wait;
    task->is_paused = kind == EVENT_PAUSE;
    task->is_on_thread = task->is_woken_early = false;
    if (kind == EVENT_EXIT)
        task->id = 0;
    world.threads[thread].depth--;
    if (current(thread)) {
        current(thread)->wait = PHASE_CPU;
        current(thread)->queued_ns = 0;
    }
}

static void regroup(int thread)
{
    struct task moved = *current(thread);

    moved.group = (int)schedule_random(SCHEDULE_GROUPS);
    fire(thread, &moved, (struct event){.kind = EVENT_REGROUP});
    current(thread)->group = moved.group;
}

static void toggle_pause(int thread)
{
    bool begins = world.stopper < 0;

    fire(thread, NULL,
         (struct event){
             .kind = EVENT_GC, .gc_begins = begins << GC_PAUSE, .gc_ends = !begins << GC_PAUSE});
    world.stopper = begins ? thread : -1;
    truth.pauses += begins;
}

/* Without memory to show it, a probe tells that the rest of a slice may block. */
static void announce_blocking(int thread)
{
    fire(thread, NULL,
         (struct event){.kind = EVENT_WORKER, .phase = PHASE_SYSCALL, .queue_len = -1});
    current(thread)->may_block = true;
}

static void switch_out(int thread)
{
    enum os_state os = OS_SLEEPING + schedule_random(3);
    const struct task *task = current(thread);

    world.threads[thread].is_in_syscall =
        task && os == OS_SLEEPING && (has(WITH_MEMORY) ? one_in(2) : task->may_block);
    show_memory();
    fake_switch_out(thread, os);
    leave_cpu(thread, os);
}

static void come_back(int thread)
{
    struct thread *own = &world.threads[thread];

    if (own->os == OS_SLEEPING) {
        fake_wake(thread);
        own->os = OS_RUNNABLE;
    } else {
        fake_switch_in(thread, !(has(WITH_UNHOOKED_SWITCHES) && one_in(3)));
        own->os = OS_RUNNING;
        own->is_in_syscall = own->is_held_by_pause = false;
    }
}

static void act(int thread)
{
    int depth = world.threads[thread].depth;
    int64_t dice = schedule_random(100);
    struct task *task;

    if (world.threads[thread].os != OS_RUNNING)
        come_back(thread);
    else if (world.stopper == thread || (dice < 3 && has(WITH_PAUSES) && world.stopper < 0))
        toggle_pause(thread);
    else if (dice < 15)
        switch_out(thread);
    else if (dice < 23)
        spawn(thread);
    else if (dice < 43 && (task = pick(can_be_woken)))
        wake(thread, task);
    else if (dice < 48 && (task = pick(is_queued)))
        steal(thread, task);
    else if ((!depth || (dice < 70 && has(WITH_NESTING) && depth <= NESTING_MAX)) &&
             (task = pick(is_queued)))
        run(thread, task);
    else if (depth && dice < 74 && has(WITH_REGROUPING))
        regroup(thread);
    else if (depth && dice < 78 && !has(WITH_MEMORY))
        announce_blocking(thread);
    else if (depth)
        stop(thread, one_in(5) ? EVENT_EXIT : one_in(8) ? EVENT_PAUSE : EVENT_STOP);
}

static void pass_time(void)
{
    int64_t ns = 1 + schedule_random(STEP_MAX_NS);

    fake_pass_time(ns);
    count_time(ns);
}

void schedule_run(int steps)
{
    for (int step = 0; step < steps; step++) {
        int thread = (int)schedule_random(FAKE_THREADS);

        pass_time();
        if (!world.threads[thread].has_exited)
            act(thread);
        after_action(thread);
        pass_time();
    }
}

void schedule_announce_workers(void)
{
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        fake_hit(thread, (struct event){.kind = EVENT_WORKER}, HIT_UNDISTURBED, 0);
}

void schedule_finish(void)
{
    world.features &= ~WITH_PREEMPTED_HITS;
    for (int thread = 0; thread < FAKE_THREADS; thread++) {
        while (world.threads[thread].os != OS_RUNNING) {
            come_back(thread);
            after_action(thread);
            pass_time();
        }
        if (world.stopper == thread)
            toggle_pause(thread);
        for (; current(thread); after_action(thread))
            stop(thread, EVENT_EXIT);
    }
    for (struct task *task; (task = pick(is_waiting)); after_action(0)) {
        if (!is_queued(task))
            wake(0, task);
        run(0, task);
        after_action(0);
        pass_time();
        stop(0, EVENT_EXIT);
    }
    for (int thread = 0; thread < FAKE_THREADS; thread++) {
        fake_exit(thread);
        world.threads[thread].has_exited = true;
    }
}

void schedule_start(unsigned seed, unsigned features)
{
    world = (struct world){{1, seed, seed >> 16}, features, .stopper = -1};
    memset(&truth, 0, sizeof truth);
}
