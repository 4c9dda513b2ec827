#include "capture/session/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/priority.h"
#include "base/threads.h"
#include "base/verbose.h"
#include "capture/kernel/host.h"
#include "model/dump/dump_seen.h"
#include "model/findings/findings.h"
#include "runtimes/detect.h"

struct session {
    pthread_mutex_t lock; /* over the tracker and its aggregator */
    pthread_t thread;
    int news_fd, nudge_fd;
    struct process_tracker tracker;
    int64_t reported_ns; /* the length of the intervals so far */
    bool owns_bpf;
    bool was_raised; /* the caller's priority, from session_open to the end of session_attach */
    _Atomic int64_t end_by_ns;
    atomic_bool ends_unless_measuring;

    int64_t deliver_at_ns;
    _Atomic(struct delivery *) delivery;
    atomic_bool is_over; /* its thread is done with the aggregator */
    int last_deliveries; /* since then */
};

/* Does not poll the maps first. */
static void take_snapshot(struct session *session, enum period period,
                          struct session_status *status, struct snapshot *snapshot)
{
    struct process_tracker *tracker = &session->tracker;

    *status = session->tracker.status;
    *snapshot = (struct snapshot){
        .pid = tracker->setup.pid,
        .command = status->command,
        .runtime = status->runtime,
        .runtime_version = status->runtime_version[0] ? status->runtime_version : NULL,
        .start_unix_ns = tracker->start_unix_ns,
    };
    aggregator_snapshot(tracker->setup.aggregator, period, snapshot);
    if (period == PERIOD_INTERVAL) {
        snapshot->start_unix_ns += session->reported_ns;
        session->reported_ns += snapshot->duration_ns;
        aggregator_next_interval(tracker->setup.aggregator);
        tracker_show(tracker, snapshot);
    }
}

static struct delivery *make_delivery(struct session *session, enum period period)
{
    struct session_options *setup = &session->tracker.setup;
    struct delivery *delivery = xcalloc(1, sizeof *delivery);

    if (period == PERIOD_INTERVAL)
        deltas_take(&delivery->deltas, setup->aggregator);
    take_snapshot(session, period, &delivery->status, &delivery->snapshot);
    aggregator_trim(setup->aggregator);
    findings_evaluate(&delivery->snapshot, &setup->thresholds);
    return delivery;
}

/* Returns when to call again. Waits while a window is open, since a poll would cut that in two. */
static int64_t deliver_if_due(struct session *session)
{
    int64_t every_ns = session->tracker.setup.delivers_every_ns,
            late_ns = now_ns() - session->deliver_at_ns;

    if (!every_ns || tracker_is_in_window(&session->tracker))
        return INT64_MAX;
    if (late_ns < 0)
        return session->deliver_at_ns;
    session->deliver_at_ns += (late_ns / every_ns + 1) * every_ns;
    if (!session->delivery && session->tracker.status.state == TRACKER_MEASURING) {
        tracker_aggregate(&session->tracker);
        session->delivery = make_delivery(session, PERIOD_INTERVAL);
    }
    return session->deliver_at_ns;
}

static void wait_for_work(struct session *session, int64_t next_ns)
{
    struct pollfd sources[] = {{session->tracker.pidfd, POLLIN, 0}, {session->nudge_fd, POLLIN, 0}};
    struct timespec timeout = clock_span(MIN(next_ns - now_ns(), NS_PER_S));
    eventfd_t ignored;

    ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    if (sources[1].revents)
        eventfd_read(session->nudge_fd, &ignored);
}

static void *measure(void *argument)
{
    struct session *session = argument;
    enum tracker_state told = TRACKER_WAITING;

    session->deliver_at_ns = now_ns() + session->tracker.setup.delivers_every_ns;
    while (told < TRACKER_ENDED) {
        pthread_mutex_lock(&session->lock);
        if (now_ns() >= session->end_by_ns)
            tracker_end(&session->tracker);
        int64_t next_ns = tracker_serve(&session->tracker);
        if (session->ends_unless_measuring && session->tracker.status.state == TRACKER_WAITING)
            tracker_end(&session->tracker);
        int64_t deliver_at_ns = deliver_if_due(session);
        enum tracker_state state = session->tracker.status.state;
        session->is_over = state >= TRACKER_ENDED;
        pthread_mutex_unlock(&session->lock);

        if (state != told)
            eventfd_write(session->news_fd, 1);
        told = state;
        if (state < TRACKER_ENDED)
            wait_for_work(session, MIN(MIN(next_ns, deliver_at_ns), session->end_by_ns));
    }
    return NULL;
}

/* Tells a wrong pid from a lack of privilege, before the time goes into loading BPF. */
static struct process *open_process(pid_t pid, struct error *error)
{
    if ((kill(pid, 0) == 0 || errno != ESRCH) && host_check_privilege(error) < 0)
        return NULL;
    return process_open(pid, error);
}

static void begin_loading(struct session *session, const struct session_options *options,
                          enum runtime_id runtime)
{
    struct objects_options wanted =
        shared_bpf_options(options->governor.mode, &options->runtime,
                           options->follows_children ? TARGETS_MAX - 1 : TRACKER_IMAGES);

    wanted.holds = options->launch || options->follows_children;
    wanted.bpf.follows_descendants = options->follows_children;
    stacks_configure(options->stacks, &wanted);
    tracer_configure(options->tracer, &wanted);
    session->tracker.setup.shared_bpf = shared_bpf_open(&wanted, runtime);
    session->owns_bpf = true;
}

/* A runtime is detected quickly, so that its BPF object can load while its files are read. */
static int open_target(struct session *session, const struct session_options *options,
                       struct error *error)
{
    struct runtime_options *wanted = &session->tracker.setup.runtime;
    struct process *process = NULL;
    struct error ignored;

    if (!options->launch && !options->awaits_runtime) {
        process = open_process(options->pid, error);
        if (!process)
            return -1;
        if (!options->follows_children &&
            !(wanted->name = runtime_detect(process, wanted, error))) {
            process_close(process);
            return -1;
        }
    }
    /* Opening with --agent changes the process, so that waits until BPF is known to load. */
    bool is_known = process && !options->follows_children && !wanted->wants_agent;
    if (is_known)
        verbose("found %s in %s (pid %d)", wanted->name, process->command, process->pid);
    if (!options->shared_bpf)
        begin_loading(session, options, is_known ? adapter_named(wanted->name)->id : RUNTIME_NONE);
    /* A failure comes up again at the tracker's first look. */
    if (is_known)
        image_open_runtime(process, wanted, &session->tracker.opened, &ignored);
    if (!session->tracker.opened)
        process_close(process);
    return 0;
}

struct session *session_open(const struct session_options *options, struct error *error)
{
    struct session *session = xcalloc(1, sizeof *session);
    struct session_options *setup = &session->tracker.setup;

    pthread_mutex_init(&session->lock, NULL);
    session->end_by_ns = INT64_MAX;
    session->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    session->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    *setup = *options;
    setup->aggregator = aggregator_new(options->governor.mode, options->ranking);
    setup->holds = options->launch ? HOLD_COMMAND : options->holds;
    setup->awaits_runtime |= options->follows_children;
    setup->bell_fd = session->nudge_fd;

    session->was_raised = !options->shared_bpf && priority_raise();
    if (open_target(session, options, error) == 0)
        return session;
    session_free(session);
    return NULL;
}

struct shared_bpf *session_await_load(struct session *session, struct error *error)
{
    struct session_options *setup = &session->tracker.setup;

    setup->loader = shared_bpf_wait(setup->shared_bpf, error);
    return setup->loader ? setup->shared_bpf : NULL;
}

int session_attach(struct session *session, struct error *error)
{
    sigset_t all, before;

    /* A signal would make the verifier give up, and threads that start here inherit this mask. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int result = tracker_start(&session->tracker, error);
    int code = result ?: threads_start(&session->thread, measure, session);
    /* While that thread waits behind a busy worker, nothing is sampled after exact mode, no new
     * thread is watched, and a held process stays stopped. */
    priority_raise_thread(session->thread);
    priority_restore(session->was_raised);
    session->was_raised = false;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code > 0 ? fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code))
                    : code;
}

struct session *session_start(const struct session_options *options, struct error *error)
{
    struct session *session = session_open(options, error);

    if (!session || (session_await_load(session, error) && session_attach(session, error) == 0))
        return session;
    session_free(session);
    return NULL;
}

void session_end(struct session *session)
{
    if (!session->thread)
        return;
    pthread_mutex_lock(&session->lock);
    tracker_end(&session->tracker);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(session->nudge_fd, 1);
    threads_join(&session->thread);
}

void session_end_by(struct session *session, int64_t time_ns)
{
    session->end_by_ns = time_ns;
    eventfd_write(session->nudge_fd, 1);
}

void session_end_unless_measuring(struct session *session)
{
    if (!atomic_exchange(&session->ends_unless_measuring, true))
        eventfd_write(session->nudge_fd, 1);
}

bool session_look_again(struct session *session)
{
    eventfd_write(session->nudge_fd, 1);
    return !session->is_over;
}

void session_free(struct session *session)
{
    priority_restore(session->was_raised);
    session_end(session);
    tracker_release(&session->tracker);
    session_free_delivery(session->delivery);
    if (session->owns_bpf)
        shared_bpf_close(session->tracker.setup.shared_bpf);
    aggregator_free(session->tracker.setup.aggregator);
    close(session->news_fd);
    close(session->nudge_fd);
    free(session);
}

int session_news_fd(const struct session *session)
{
    return session->news_fd;
}

void session_status(struct session *session, struct session_status *status)
{
    eventfd_t ignored;

    eventfd_read(session->news_fd, &ignored);
    SCOPED_LOCK(&session->lock);
    *status = session->tracker.status;
}

void session_announce(const struct session_status *status, pid_t pid)
{
    notice("attached to %s (pid %d), %s%s%s%s", status->command, pid, status->runtime,
           status->runtime_version[0] ? " " : "", status->runtime_version,
           status->has_agent ? ", with the agent" : "");
}

void session_describe_profile(const struct session_status *status, struct profile *profile)
{
    snprintf(profile->command, sizeof profile->command, "%s", status->command);
    snprintf(profile->runtime, sizeof profile->runtime, "%s%s%s", status->runtime,
             status->runtime_version[0] ? " " : "", status->runtime_version);
}

void session_snapshot(struct session *session, enum period period, struct session_status *status,
                      struct snapshot *snapshot)
{
    struct process_tracker *tracker = &session->tracker;

    pthread_mutex_lock(&session->lock);
    tracker_poll(tracker);
    take_snapshot(session, period, status, snapshot);
    pthread_mutex_unlock(&session->lock);
    findings_evaluate(snapshot, &tracker->setup.thresholds);
    /* Serving may have changed when the thread is next due. */
    eventfd_write(session->nudge_fd, 1);
}

struct delivery *session_collect(struct session *session)
{
    bool is_over = session->is_over;
    struct delivery *delivery = atomic_exchange(&session->delivery, NULL);

    if (delivery || !is_over || session->last_deliveries == 2)
        return delivery;
    return make_delivery(session, session->last_deliveries++ ? PERIOD_RUN : PERIOD_INTERVAL);
}

void session_free_delivery(struct delivery *delivery)
{
    if (!delivery)
        return;
    snapshot_release(&delivery->snapshot);
    deltas_release(&delivery->deltas);
    free(delivery);
}

void session_dump_seen(struct session *session, struct dump *dump)
{
    struct process_tracker *tracker = &session->tracker;

    SCOPED_LOCK(&session->lock);
    tracker_poll(tracker);
    dump->pid = tracker->setup.pid;
    dump->command = dump_text(dump, tracker->status.command);
    dump->runtime = tracker->status.runtime;
    if (tracker->status.runtime_version[0])
        dump->runtime_version = dump_text(dump, tracker->status.runtime_version);
    dump->start_unix_ns = tracker->start_unix_ns;
    dump->duration_ns = now_ns() - tracker->start_ns;
    dump_seen(dump, tracker->setup.aggregator);
    eventfd_write(session->nudge_fd, 1);
}
