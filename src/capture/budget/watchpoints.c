#include "capture/budget/watchpoints.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/kernel/watchpoint.h"

/* A new thread takes some tens of microseconds to tell its runtime who it is. One that has not done
 * so after a second is foreign, though it may yet join. */
#define RETRY_MIN_NS (30 * NS_PER_US)
#define RETRY_MAX_NS (2 * NS_PER_MS)
#define FOREIGN_AFTER_NS NS_PER_S
#define FOREIGN_RETRY_NS (250 * NS_PER_MS)

/* Of what has been spent on new threads, this much may be unearned: some hundreds of threads. */
#define NEW_THREADS_DEPTH_NS (10 * NS_PER_S)
#define OVERDRAFT_NS (100 * NS_PER_MS)

struct watchpoint {
    struct worker *worker;
    uint32_t kernel_tid;
    int fd;              /* -1: none */
    struct lease *lease; /* while it is on */
    int64_t met_ns, retry_ns;
    struct thread_site site;
    bool is_located, is_foreign;
    bool is_late; /* it ran unwatched, which matters if it turns out to be a worker */
};

struct watchpoints {
    const struct probes *probes; /* for their guard and program */
    struct target *target;
    struct runtime *runtime;
    struct reader *reader;
    enum watchpoint_scope scope;
    bool has_begun;
    int64_t new_threads_paid_ns; /* see charge_new_threads */
    VEC(struct watchpoint) threads;
    struct watchpoint_counts news;
    struct error failure;
};

struct watchpoints *watchpoints_new(const struct probes *probes, struct runtime *runtime,
                                    struct reader *reader)
{
    struct watchpoints *set = xcalloc(1, sizeof *set);

    *set = (struct watchpoints){probes, probes->target, .runtime = runtime, .reader = reader};
    return set;
}

static void close_watchpoint(struct watchpoint *thread)
{
    lease_cancel(thread->lease);
    thread->lease = NULL;
    close(thread->fd);
    thread->fd = -1;
}

void watchpoints_free(struct watchpoints *set)
{
    if (!set)
        return;
    vec_each (thread, &set->threads)
        close_watchpoint(thread);
    free(set->threads.items);
    free(set);
}

/* The reader may have put an exited thread's record back, and another may have it now. */
static bool has_record(const struct watchpoints *set, const struct watchpoint *thread)
{
    return thread->worker->target == set->target->index &&
           thread->worker->kernel_tid == thread->kernel_tid;
}

static bool is_worker(const struct watchpoints *set, const struct watchpoint *thread)
{
    return thread->site.is_worker || (has_record(set, thread) && thread->worker->news.is_worker);
}

static void drop_exited(struct watchpoints *set)
{
    size_t kept = 0;

    vec_each (thread, &set->threads) {
        bool has_exited = !has_record(set, thread) || thread->worker->news.has_exited;
        bool went_unwatched = has_exited && !thread->is_located && set->scope == WATCHPOINTS_ALL;
        /* With the process went every means to tell what the thread was. */
        bool is_unknown = went_unwatched && set->target->news.ended_ns && !thread->is_foreign;

        if (is_unknown || ((thread->is_late || went_unwatched) && is_worker(set, thread))) {
            set->news.late_workers++;
            thread->is_late = false;
        }
        if (has_exited)
            close_watchpoint(thread);
        else
            set->threads.items[kept++] = *thread;
    }
    set->threads.count = kept;
}

static void meet_threads(struct watchpoints *set, int64_t met_ns)
{
    struct worker *worker;

    for (size_t i = 0; (worker = reader_thread(set->reader, i)); i++) {
        if (worker->watchpoint != THREAD_UNMET)
            continue;
        worker->watchpoint = THREAD_UNWATCHED;
        *vec_push(&set->threads) = (struct watchpoint){
            .worker = worker, .kernel_tid = worker->kernel_tid, .fd = -1, .met_ns = met_ns};
    }
    drop_exited(set);
}

static void locate(struct watchpoints *set, struct watchpoint *thread)
{
    struct runtime *runtime = set->runtime;
    int64_t time_ns = now_ns(), age_ns = time_ns - thread->met_ns;

    if (runtime->watchpoints->locate(runtime, thread->worker->news.thread_pointer, &thread->site)) {
        thread->is_located = true;
    } else if (age_ns < FOREIGN_AFTER_NS) {
        thread->retry_ns = time_ns + MIN(MAX(age_ns / 8, RETRY_MIN_NS), RETRY_MAX_NS);
    } else { /* all at once, for one wake-up */
        thread->retry_ns = time_ns - time_ns % FOREIGN_RETRY_NS + FOREIGN_RETRY_NS;
        thread->is_foreign = true;
    }
}

static void open_watchpoint(struct watchpoints *set, struct watchpoint *thread)
{
    if (!thread->is_located || !thread->site.address || thread->fd >= 0 || set->failure.status)
        return;

    int result =
        watchpoint_open((pid_t)thread->worker->tid, thread->site.address, set->probes->program);
    if (result >= 0)
        thread->fd = result;
    else if (result != -ESRCH)
        watchpoint_fail(-result, &set->failure);
}

static void switch_watchpoint(struct watchpoints *set, struct watchpoint *thread, bool on)
{
    if (thread->fd < 0 || !has_record(set, thread) ||
        (thread->worker->watchpoint == THREAD_WATCHED) == on)
        return;
    struct lease_terms terms = {set->target, 1U << COST_PROBES, .is_watchpoint = true};

    lease_cancel(thread->lease);
    thread->lease = on ? lease_new(set->probes->guard, terms) : NULL;
    if (thread->lease)
        lease_hold(thread->lease, thread->fd);
    watchpoint_switch(thread->fd, on);
    thread->worker->watchpoint = on ? THREAD_WATCHED : THREAD_UNWATCHED;
    set->news.interruptions += is_worker(set, thread);
}

/* For a thread that should have been watched from its start. Only what it says once its watchpoint
 * is on can prove that nothing was missed. */
static void judge_lateness(struct watchpoints *set, struct watchpoint *thread)
{
    if (!thread->is_located || !thread->site.address)
        return;
    locate(set, thread);
    thread->is_late = !thread->site.is_unstarted;
}

static bool is_in_scope(const struct watchpoints *set, const struct watchpoint *thread)
{
    return set->scope == WATCHPOINTS_ALL ||
           (set->scope == WATCHPOINTS_WORKERS && is_worker(set, thread));
}

static void turn_off(struct watchpoints *set)
{
    vec_each (thread, &set->threads)
        switch_watchpoint(set, thread, false);
    /* Even a watchpoint that is off adds a little to its thread's context switches. */
    vec_each (thread, &set->threads) {
        if (!is_worker(set, thread) || set->failure.status)
            close_watchpoint(thread);
    }
}

/* Opening is the slow part, and a busy worker must not be trapped all the while. */
static void turn_on(struct watchpoints *set)
{
    bool is_from_start = set->target->settings.holds && !set->has_begun;

    /* Those that are there already get little more time to make themselves known. */
    meet_threads(set, now_ns() - FOREIGN_AFTER_NS + 10 * RETRY_MAX_NS);
    vec_each (thread, &set->threads) {
        if (!is_in_scope(set, thread))
            continue;
        if (!thread->is_located)
            locate(set, thread);
        open_watchpoint(set, thread);
    }
    vec_each (thread, &set->threads) {
        switch_watchpoint(set, thread, is_in_scope(set, thread));
        if (is_from_start)
            judge_lateness(set, thread);
    }
    /* A command with several threads is not held for us, and its first workers may be gone. It is
     * asked only now, as it may have made them since it was opened. */
    set->news.late_workers += is_from_start && !set->runtime->watchpoints->is_unused(set->runtime);
    set->has_begun = true;
}

void watchpoints_set_scope(struct watchpoints *set, enum watchpoint_scope scope)
{
    if (!set || scope == set->scope)
        return;
    set->scope = scope;
    __atomic_store_n(&set->target->settings.announces_threads, scope == WATCHPOINTS_ALL,
                     __ATOMIC_SEQ_CST);
    if (scope == WATCHPOINTS_NONE)
        turn_off(set);
    else
        turn_on(set);
}

/*
 * Each new thread takes tens of microseconds of our own CPU time. That has a token bucket with the
 * rate of the target's. When it is empty the target's is overdrawn, so the next
 * hit ends exact mode, and bursts watch no new thread.
 */
static void charge_new_threads(struct watchpoints *set, int64_t cpu_ns)
{
    struct token_bucket *bucket = &set->target->token_bucket;
    int64_t time_ns = now_ns();

    set->new_threads_paid_ns =
        MAX(set->new_threads_paid_ns, time_ns) + cpu_ns * (int64_t)bucket->ns_per_token;
    if (set->new_threads_paid_ns > time_ns + NEW_THREADS_DEPTH_NS)
        __atomic_store_n(&bucket->due_ns,
                         time_ns + bucket->meters[COST_PROBES].depth_ns + OVERDRAFT_NS,
                         __ATOMIC_RELAXED);
}

int64_t watchpoints_update(struct watchpoints *set)
{
    int64_t next_ns = INT64_MAX, time_ns = now_ns();

    if (!set || set->scope != WATCHPOINTS_ALL)
        return next_ns;

    int64_t cpu_before_ns = thread_cpu_ns();

    meet_threads(set, time_ns);
    vec_each (thread, &set->threads) {
        if (!thread->is_located && time_ns >= thread->retry_ns) {
            locate(set, thread);
            open_watchpoint(set, thread);
            switch_watchpoint(set, thread, true);
            judge_lateness(set, thread);
        }
        if (!thread->is_located)
            next_ns = MIN(next_ns, thread->retry_ns);
    }
    charge_new_threads(set, thread_cpu_ns() - cpu_before_ns);
    return next_ns;
}

const struct error *watchpoints_failure(const struct watchpoints *set)
{
    return set && set->failure.status ? &set->failure : NULL;
}

struct watchpoint_counts watchpoints_take_counts(struct watchpoints *set)
{
    if (!set)
        return (struct watchpoint_counts){0};
    meet_threads(set, now_ns());

    struct watchpoint_counts news = set->news;
    set->news = (struct watchpoint_counts){0};
    return news;
}
