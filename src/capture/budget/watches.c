#include "capture/budget/watches.h"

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
#define TENDING_DEPTH_NS (10 * NS_PER_S)
#define OVERDRAFT_NS (100 * NS_PER_MS)

struct watch {
    struct worker *worker;
    uint32_t kernel_tid;
    int watchpoint;      /* -1: none */
    struct lease *lease; /* while it is on */
    int64_t met_ns, retry_ns;
    struct thread_site site;
    bool is_located, is_foreign;
    bool is_late; /* it ran unwatched, which matters if it turns out to be a worker */
};

struct watches {
    struct guard *guard;
    int program;
    struct target *target;
    struct runtime *runtime;
    struct reader *reader;
    enum watch_scope scope;
    bool has_begun, has_failed;
    int64_t tending_paid_ns; /* see charge_tending */
    VEC(struct watch) threads;
    struct watch_news news;
    struct error failure;
};

struct watches *watches_new(const struct probes *probes, struct runtime *runtime,
                            struct reader *reader)
{
    struct watches *watches = xcalloc(1, sizeof *watches);

    *watches = (struct watches){.guard = probes->guard,
                                .program = probes->program,
                                .target = probes->target,
                                .runtime = runtime,
                                .reader = reader};
    return watches;
}

static void close_watchpoint(struct watch *watch)
{
    lease_cancel(watch->lease);
    watch->lease = NULL;
    if (watch->watchpoint >= 0)
        close(watch->watchpoint);
    watch->watchpoint = -1;
}

void watches_free(struct watches *watches)
{
    if (!watches)
        return;
    vec_each (watch, &watches->threads)
        close_watchpoint(watch);
    free(watches->threads.items);
    free(watches);
}

/* The reader may have put an exited thread's record back, and another may have it now. */
static bool has_record(const struct watches *watches, const struct watch *watch)
{
    return watch->worker->target == watches->target->index &&
           watch->worker->kernel_tid == watch->kernel_tid;
}

static bool is_worker(const struct watches *watches, const struct watch *watch)
{
    return watch->site.is_worker || (has_record(watches, watch) && watch->worker->is_worker);
}

static void drop_exited(struct watches *watches)
{
    size_t kept = 0;

    vec_each (watch, &watches->threads) {
        bool has_exited = !has_record(watches, watch) || watch->worker->has_exited;
        bool went_unwatched = has_exited && !watch->is_located && watches->scope == WATCH_ALL;
        /* With the process went every means to tell what the thread was. */
        bool is_unknown = went_unwatched && watches->target->ended_ns && !watch->is_foreign;

        if (is_unknown || ((watch->is_late || went_unwatched) && is_worker(watches, watch))) {
            watches->news.late_workers++;
            watch->is_late = false;
        }
        if (has_exited)
            close_watchpoint(watch);
        else
            watches->threads.items[kept++] = *watch;
    }
    watches->threads.count = kept;
}

static void meet_threads(struct watches *watches, int64_t met_ns)
{
    struct worker *worker;

    for (size_t i = 0; (worker = reader_thread(watches->reader, i)); i++) {
        if (worker->watch != THREAD_UNMET)
            continue;
        worker->watch = THREAD_UNWATCHED;
        *vec_push(&watches->threads) = (struct watch){
            .worker = worker, .kernel_tid = worker->kernel_tid, .watchpoint = -1, .met_ns = met_ns};
    }
    drop_exited(watches);
}

static void locate(struct watches *watches, struct watch *watch)
{
    struct runtime *runtime = watches->runtime;
    int64_t time_ns = now_ns(), age_ns = time_ns - watch->met_ns;

    if (runtime->adapter->locate_watch(runtime, watch->worker->thread_pointer, &watch->site)) {
        watch->is_located = true;
    } else if (age_ns < FOREIGN_AFTER_NS) {
        watch->retry_ns = time_ns + MIN(MAX(age_ns / 8, RETRY_MIN_NS), RETRY_MAX_NS);
    } else { /* all at once, for one wake-up */
        watch->retry_ns = time_ns - time_ns % FOREIGN_RETRY_NS + FOREIGN_RETRY_NS;
        watch->is_foreign = true;
    }
}

static void open_watchpoint(struct watches *watches, struct watch *watch)
{
    if (!watch->is_located || !watch->site.address || watch->watchpoint >= 0 || watches->has_failed)
        return;

    int result = watchpoint_open((pid_t)watch->worker->tid, watch->site.address, watches->program);
    if (result >= 0) {
        watch->watchpoint = result;
    } else if (result != -ESRCH) {
        watchpoint_fail(-result, &watches->failure);
        watches->has_failed = true;
    }
}

static void switch_watchpoint(struct watches *watches, struct watch *watch, bool on)
{
    bool has_own_record = has_record(watches, watch);

    if (watch->watchpoint < 0 || !has_own_record || (watch->worker->watch == THREAD_WATCHED) == on)
        return;
    struct lease_terms terms = {watches->target, 1U << METER_PROBES, .is_watchpoint = true};

    lease_cancel(watch->lease);
    watch->lease = on ? lease_new(watches->guard, terms) : NULL;
    if (watch->lease)
        lease_hold(watch->lease, watch->watchpoint);
    watchpoint_switch(watch->watchpoint, on);
    watch->worker->watch = on ? THREAD_WATCHED : THREAD_UNWATCHED;
    watches->news.interruptions += is_worker(watches, watch);
}

/* For a thread that should have been watched from its start. Only what it says once its watchpoint
 * is on can prove that nothing was missed. */
static void judge_lateness(struct watches *watches, struct watch *watch)
{
    if (!watch->is_located || !watch->site.address)
        return;
    locate(watches, watch);
    watch->is_late = !watch->site.is_unstarted;
}

static bool is_in_scope(const struct watches *watches, const struct watch *watch)
{
    return watches->scope == WATCH_ALL ||
           (watches->scope == WATCH_WORKERS && is_worker(watches, watch));
}

static void turn_off(struct watches *watches)
{
    vec_each (watch, &watches->threads)
        switch_watchpoint(watches, watch, false);
    /* Even a watchpoint that is off adds a little to its thread's context switches. */
    vec_each (watch, &watches->threads) {
        if (!is_worker(watches, watch) || watches->has_failed)
            close_watchpoint(watch);
    }
}

/* Opening is the slow part, and a busy worker must not be trapped all the while. */
static void turn_on(struct watches *watches)
{
    bool is_from_start = watches->target->holds && !watches->has_begun;

    /* Those that are there already get little more time to make themselves known. */
    meet_threads(watches, now_ns() - FOREIGN_AFTER_NS + 10 * RETRY_MAX_NS);
    vec_each (watch, &watches->threads) {
        if (!is_in_scope(watches, watch))
            continue;
        if (!watch->is_located)
            locate(watches, watch);
        open_watchpoint(watches, watch);
    }
    vec_each (watch, &watches->threads) {
        switch_watchpoint(watches, watch, is_in_scope(watches, watch));
        if (is_from_start)
            judge_lateness(watches, watch);
    }
    /* A command with several threads is not held for us, and its first workers may be gone. It is
     * asked only now, as it may have made them since it was opened. */
    watches->news.late_workers +=
        is_from_start && !watches->runtime->adapter->is_unused(watches->runtime);
    watches->has_begun = true;
}

void watches_set_scope(struct watches *watches, enum watch_scope scope)
{
    if (!watches || scope == watches->scope)
        return;
    watches->scope = scope;
    __atomic_store_n(&watches->target->announces_threads, scope == WATCH_ALL, __ATOMIC_SEQ_CST);
    if (scope == WATCH_NONE)
        turn_off(watches);
    else
        turn_on(watches);
}

/*
 * Each new thread takes tens of microseconds of our own CPU time. That has a token bucket with the
 * rate of the probes' meter. When it is empty the meter is overdrawn, so its next charge ends exact
 * mode, and bursts watch no new thread.
 */
static void charge_tending(struct watches *watches, int64_t cpu_ns)
{
    struct meter *meter = &watches->target->meters[METER_PROBES];
    int64_t time_ns = now_ns();

    watches->tending_paid_ns = MAX(watches->tending_paid_ns, time_ns) + cpu_ns * meter->stretch;
    if (watches->tending_paid_ns > time_ns + TENDING_DEPTH_NS)
        __atomic_store_n(&meter->due_ns, time_ns + meter->depth_ns + OVERDRAFT_NS,
                         __ATOMIC_RELAXED);
}

int64_t watches_tend(struct watches *watches)
{
    int64_t next_ns = INT64_MAX, time_ns = now_ns();

    if (!watches || watches->scope != WATCH_ALL)
        return next_ns;

    int64_t cpu_before_ns = thread_cpu_ns();

    meet_threads(watches, time_ns);
    vec_each (watch, &watches->threads) {
        if (!watch->is_located && time_ns >= watch->retry_ns) {
            locate(watches, watch);
            open_watchpoint(watches, watch);
            switch_watchpoint(watches, watch, true);
            judge_lateness(watches, watch);
        }
        if (!watch->is_located)
            next_ns = MIN(next_ns, watch->retry_ns);
    }
    charge_tending(watches, thread_cpu_ns() - cpu_before_ns);
    return next_ns;
}

const struct error *watches_failure(const struct watches *watches)
{
    return watches && watches->has_failed ? &watches->failure : NULL;
}

struct watch_news watches_take_news(struct watches *watches)
{
    if (!watches)
        return (struct watch_news){0};
    meet_threads(watches, now_ns());

    struct watch_news news = watches->news;
    watches->news = (struct watch_news){0};
    return news;
}
