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
    int watchpoint;      /* -1: none */
    struct lease *lease; /* while it is on */
    int64_t met_ns, retry_ns;
    struct thread_site site;
    bool is_located, is_foreign;
    bool is_late; /* it ran unwatched, which matters if it turns out to be a worker */
};

struct watchpoints {
    struct guard *guard;
    int program;
    struct target *target;
    struct runtime *runtime;
    struct reader *reader;
    enum watchpoint_scope scope;
    bool has_begun, has_failed;
    int64_t new_threads_paid_ns; /* see charge_new_threads */
    VEC(struct watchpoint) threads;
    struct watchpoint_counts news;
    struct error failure;
};

struct watchpoints *watchpoints_new(const struct probes *probes, struct runtime *runtime,
                                    struct reader *reader)
{
    struct watchpoints *watchpoints = xcalloc(1, sizeof *watchpoints);

    *watchpoints = (struct watchpoints){.guard = probes->guard,
                                        .program = probes->program,
                                        .target = probes->target,
                                        .runtime = runtime,
                                        .reader = reader};
    return watchpoints;
}

static void close_watchpoint(struct watchpoint *watchpoint)
{
    lease_cancel(watchpoint->lease);
    watchpoint->lease = NULL;
    if (watchpoint->watchpoint >= 0)
        close(watchpoint->watchpoint);
    watchpoint->watchpoint = -1;
}

void watchpoints_free(struct watchpoints *watchpoints)
{
    if (!watchpoints)
        return;
    vec_each (watchpoint, &watchpoints->threads)
        close_watchpoint(watchpoint);
    free(watchpoints->threads.items);
    free(watchpoints);
}

/* The reader may have put an exited thread's record back, and another may have it now. */
static bool has_record(const struct watchpoints *watchpoints, const struct watchpoint *watchpoint)
{
    return watchpoint->worker->target == watchpoints->target->index &&
           watchpoint->worker->kernel_tid == watchpoint->kernel_tid;
}

static bool is_worker(const struct watchpoints *watchpoints, const struct watchpoint *watchpoint)
{
    return watchpoint->site.is_worker ||
           (has_record(watchpoints, watchpoint) && watchpoint->worker->news.is_worker);
}

static void drop_exited(struct watchpoints *watchpoints)
{
    size_t kept = 0;

    vec_each (watchpoint, &watchpoints->threads) {
        bool has_exited =
            !has_record(watchpoints, watchpoint) || watchpoint->worker->news.has_exited;
        bool went_unwatched =
            has_exited && !watchpoint->is_located && watchpoints->scope == WATCHPOINTS_ALL;
        /* With the process went every means to tell what the thread was. */
        bool is_unknown =
            went_unwatched && watchpoints->target->news.ended_ns && !watchpoint->is_foreign;

        if (is_unknown ||
            ((watchpoint->is_late || went_unwatched) && is_worker(watchpoints, watchpoint))) {
            watchpoints->news.late_workers++;
            watchpoint->is_late = false;
        }
        if (has_exited)
            close_watchpoint(watchpoint);
        else
            watchpoints->threads.items[kept++] = *watchpoint;
    }
    watchpoints->threads.count = kept;
}

static void meet_threads(struct watchpoints *watchpoints, int64_t met_ns)
{
    struct worker *worker;

    for (size_t i = 0; (worker = reader_thread(watchpoints->reader, i)); i++) {
        if (worker->watchpoint != THREAD_UNMET)
            continue;
        worker->watchpoint = THREAD_UNWATCHED;
        *vec_push(&watchpoints->threads) = (struct watchpoint){
            .worker = worker, .kernel_tid = worker->kernel_tid, .watchpoint = -1, .met_ns = met_ns};
    }
    drop_exited(watchpoints);
}

static void locate(struct watchpoints *watchpoints, struct watchpoint *watchpoint)
{
    struct runtime *runtime = watchpoints->runtime;
    int64_t time_ns = now_ns(), age_ns = time_ns - watchpoint->met_ns;

    if (runtime->watchpoints->locate(runtime, watchpoint->worker->news.thread_pointer,
                                     &watchpoint->site)) {
        watchpoint->is_located = true;
    } else if (age_ns < FOREIGN_AFTER_NS) {
        watchpoint->retry_ns = time_ns + MIN(MAX(age_ns / 8, RETRY_MIN_NS), RETRY_MAX_NS);
    } else { /* all at once, for one wake-up */
        watchpoint->retry_ns = time_ns - time_ns % FOREIGN_RETRY_NS + FOREIGN_RETRY_NS;
        watchpoint->is_foreign = true;
    }
}

static void open_watchpoint(struct watchpoints *watchpoints, struct watchpoint *watchpoint)
{
    if (!watchpoint->is_located || !watchpoint->site.address || watchpoint->watchpoint >= 0 ||
        watchpoints->has_failed)
        return;

    int result = watchpoint_open((pid_t)watchpoint->worker->tid, watchpoint->site.address,
                                 watchpoints->program);
    if (result >= 0) {
        watchpoint->watchpoint = result;
    } else if (result != -ESRCH) {
        watchpoint_fail(-result, &watchpoints->failure);
        watchpoints->has_failed = true;
    }
}

static void switch_watchpoint(struct watchpoints *watchpoints, struct watchpoint *watchpoint,
                              bool on)
{
    bool has_own_record = has_record(watchpoints, watchpoint);

    if (watchpoint->watchpoint < 0 || !has_own_record ||
        (watchpoint->worker->watchpoint == THREAD_WATCHED) == on)
        return;
    struct lease_terms terms = {watchpoints->target, 1U << TOKEN_BUCKET_PROBES,
                                .is_watchpoint = true};

    lease_cancel(watchpoint->lease);
    watchpoint->lease = on ? lease_new(watchpoints->guard, terms) : NULL;
    if (watchpoint->lease)
        lease_hold(watchpoint->lease, watchpoint->watchpoint);
    watchpoint_switch(watchpoint->watchpoint, on);
    watchpoint->worker->watchpoint = on ? THREAD_WATCHED : THREAD_UNWATCHED;
    watchpoints->news.interruptions += is_worker(watchpoints, watchpoint);
}

/* For a thread that should have been watched from its start. Only what it says once its watchpoint
 * is on can prove that nothing was missed. */
static void judge_lateness(struct watchpoints *watchpoints, struct watchpoint *watchpoint)
{
    if (!watchpoint->is_located || !watchpoint->site.address)
        return;
    locate(watchpoints, watchpoint);
    watchpoint->is_late = !watchpoint->site.is_unstarted;
}

static bool is_in_scope(const struct watchpoints *watchpoints, const struct watchpoint *watchpoint)
{
    return watchpoints->scope == WATCHPOINTS_ALL ||
           (watchpoints->scope == WATCHPOINTS_WORKERS && is_worker(watchpoints, watchpoint));
}

static void turn_off(struct watchpoints *watchpoints)
{
    vec_each (watchpoint, &watchpoints->threads)
        switch_watchpoint(watchpoints, watchpoint, false);
    /* Even a watchpoint that is off adds a little to its thread's context switches. */
    vec_each (watchpoint, &watchpoints->threads) {
        if (!is_worker(watchpoints, watchpoint) || watchpoints->has_failed)
            close_watchpoint(watchpoint);
    }
}

/* Opening is the slow part, and a busy worker must not be trapped all the while. */
static void turn_on(struct watchpoints *watchpoints)
{
    bool is_from_start = watchpoints->target->settings.holds && !watchpoints->has_begun;

    /* Those that are there already get little more time to make themselves known. */
    meet_threads(watchpoints, now_ns() - FOREIGN_AFTER_NS + 10 * RETRY_MAX_NS);
    vec_each (watchpoint, &watchpoints->threads) {
        if (!is_in_scope(watchpoints, watchpoint))
            continue;
        if (!watchpoint->is_located)
            locate(watchpoints, watchpoint);
        open_watchpoint(watchpoints, watchpoint);
    }
    vec_each (watchpoint, &watchpoints->threads) {
        switch_watchpoint(watchpoints, watchpoint, is_in_scope(watchpoints, watchpoint));
        if (is_from_start)
            judge_lateness(watchpoints, watchpoint);
    }
    /* A command with several threads is not held for us, and its first workers may be gone. It is
     * asked only now, as it may have made them since it was opened. */
    watchpoints->news.late_workers +=
        is_from_start && !watchpoints->runtime->watchpoints->is_unused(watchpoints->runtime);
    watchpoints->has_begun = true;
}

void watchpoints_set_scope(struct watchpoints *watchpoints, enum watchpoint_scope scope)
{
    if (!watchpoints || scope == watchpoints->scope)
        return;
    watchpoints->scope = scope;
    __atomic_store_n(&watchpoints->target->settings.announces_threads, scope == WATCHPOINTS_ALL,
                     __ATOMIC_SEQ_CST);
    if (scope == WATCHPOINTS_NONE)
        turn_off(watchpoints);
    else
        turn_on(watchpoints);
}

/*
 * Each new thread takes tens of microseconds of our own CPU time. That has a token bucket with the
 * rate of the probes' token bucket. When it is empty the token bucket is overdrawn, so its next
 * charge ends exact mode, and bursts watch no new thread.
 */
static void charge_new_threads(struct watchpoints *watchpoints, int64_t cpu_ns)
{
    struct token_bucket *token_bucket = &watchpoints->target->token_buckets[TOKEN_BUCKET_PROBES];
    int64_t time_ns = now_ns();

    watchpoints->new_threads_paid_ns =
        MAX(watchpoints->new_threads_paid_ns, time_ns) + cpu_ns * token_bucket->ns_per_token;
    if (watchpoints->new_threads_paid_ns > time_ns + NEW_THREADS_DEPTH_NS)
        __atomic_store_n(&token_bucket->due_ns, time_ns + token_bucket->depth_ns + OVERDRAFT_NS,
                         __ATOMIC_RELAXED);
}

int64_t watchpoints_update(struct watchpoints *watchpoints)
{
    int64_t next_ns = INT64_MAX, time_ns = now_ns();

    if (!watchpoints || watchpoints->scope != WATCHPOINTS_ALL)
        return next_ns;

    int64_t cpu_before_ns = thread_cpu_ns();

    meet_threads(watchpoints, time_ns);
    vec_each (watchpoint, &watchpoints->threads) {
        if (!watchpoint->is_located && time_ns >= watchpoint->retry_ns) {
            locate(watchpoints, watchpoint);
            open_watchpoint(watchpoints, watchpoint);
            switch_watchpoint(watchpoints, watchpoint, true);
            judge_lateness(watchpoints, watchpoint);
        }
        if (!watchpoint->is_located)
            next_ns = MIN(next_ns, watchpoint->retry_ns);
    }
    charge_new_threads(watchpoints, thread_cpu_ns() - cpu_before_ns);
    return next_ns;
}

const struct error *watchpoints_failure(const struct watchpoints *watchpoints)
{
    return watchpoints && watchpoints->has_failed ? &watchpoints->failure : NULL;
}

struct watchpoint_counts watchpoints_take_counts(struct watchpoints *watchpoints)
{
    if (!watchpoints)
        return (struct watchpoint_counts){0};
    meet_threads(watchpoints, now_ns());

    struct watchpoint_counts news = watchpoints->news;
    watchpoints->news = (struct watchpoint_counts){0};
    return news;
}
