#include "capture/session/session.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/priority.h"
#include "capture/kernel/host.h"
#include "model/dump/dump_seen.h"
#include "model/findings/findings.h"
#include "runtimes/detect.h"

struct session {
    pthread_mutex_t lock; /* over the tracker and its aggregator */
    pthread_t thread;
    bool has_thread;
    int news_fd, nudge_fd;
    struct process_tracker tracker;
    struct probes calibration;
    int64_t reported_ns; /* the length of the intervals so far */
    struct shared_bpf *shared_bpf;
    _Atomic int64_t end_by_ns;
    atomic_bool ends_unless_measuring, is_ending;

    int64_t delivers_every_ns, deliver_at_ns;
    _Atomic(struct delivery *) delivery;
    atomic_bool is_over; /* its thread is done with the aggregator */
    int last_deliveries; /* since then */
};

static void copy_status(const struct session *session, struct session_status *status)
{
    const struct process_tracker *tracker = &session->tracker;

    status->state = tracker->state;
    status->error = tracker->error;
    status->runtime = tracker->runtime;
    status->is_build_tool = tracker->is_build_tool;
    status->has_lost_runtime = tracker->has_lost_runtime;
    status->has_agent = tracker->abilities & HAS_AGENT;
    memcpy(status->command, tracker->command, sizeof status->command);
    memcpy(status->runtime_version, tracker->runtime_version, sizeof status->runtime_version);
}

/* Of the aggregator as it is. */
static void take_snapshot(struct session *session, enum period period,
                          struct session_status *status, struct snapshot *snapshot)
{
    struct process_tracker *tracker = &session->tracker;

    copy_status(session, status);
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
    struct image_setup *setup = &session->tracker.setup;
    struct delivery *delivery = xcalloc(1, sizeof *delivery);

    if (period == PERIOD_INTERVAL)
        deltas_take(&delivery->deltas, setup->aggregator);
    take_snapshot(session, period, &delivery->status, &delivery->snapshot);
    aggregator_trim(setup->aggregator);
    findings_evaluate(&delivery->snapshot, &setup->thresholds);
    return delivery;
}

/* Returns when to call again. It leaves a window alone, which a poll would cut in two. */
static int64_t deliver_if_due(struct session *session)
{
    int64_t every_ns = session->delivers_every_ns, late_ns = now_ns() - session->deliver_at_ns;

    if (!every_ns || tracker_is_in_window(&session->tracker))
        return INT64_MAX;
    if (late_ns < 0)
        return session->deliver_at_ns;
    session->deliver_at_ns += (late_ns / every_ns + 1) * every_ns;
    if (!session->delivery && session->tracker.state == TRACKER_MEASURING) {
        tracker_aggregate(&session->tracker);
        session->delivery = make_delivery(session, PERIOD_INTERVAL);
    }
    return session->deliver_at_ns;
}

static void wait_for_work(struct session *session, int64_t next_ns)
{
    struct pollfd sources[] = {
        {session->shared_bpf ? -1 : doorbell_fd(loader_doorbell(session->tracker.setup.loader)),
         POLLIN, 0},
        {session->tracker.pidfd, POLLIN, 0},
        {session->nudge_fd, POLLIN, 0},
    };
    struct timespec timeout = clock_span(MIN(next_ns - now_ns(), NS_PER_S));
    eventfd_t ignored;

    ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    if (sources[2].revents)
        eventfd_read(session->nudge_fd, &ignored);
}

static void *measure(void *argument)
{
    struct session *session = argument;
    enum tracker_state told = TRACKER_WAITING;

    /* While it waits behind a busy worker, nothing is sampled after exact mode, no new thread is
     * watched, and a held process stays stopped. */
    priority_raise();
    session->deliver_at_ns = now_ns() + session->delivers_every_ns;
    while (told < TRACKER_ENDED) {
        pthread_mutex_lock(&session->lock);
        if (!session->shared_bpf)
            doorbell_answer(loader_doorbell(session->tracker.setup.loader));
        if (now_ns() >= session->end_by_ns)
            tracker_end(&session->tracker);
        int64_t next_ns = tracker_serve(&session->tracker);
        if (session->ends_unless_measuring && session->tracker.state == TRACKER_WAITING)
            tracker_end(&session->tracker);
        int64_t deliver_at_ns = deliver_if_due(session);
        enum tracker_state state = session->tracker.state;
        session->is_ending = state >= TRACKER_ENDED;
        pthread_mutex_unlock(&session->lock);

        if (state != told)
            eventfd_write(session->news_fd, 1);
        told = state;
        if (state < TRACKER_ENDED)
            wait_for_work(session, MIN(MIN(next_ns, deliver_at_ns), session->end_by_ns));
    }
    session->is_over = true;
    return NULL;
}

struct process *session_open_process(pid_t pid, struct error *error)
{
    if ((kill(pid, 0) == 0 || errno != ESRCH) && host_check_privilege(error) < 0)
        return NULL;
    return process_open(pid, error);
}

/* Narrows `wanted` to the runtime found, since each adapter takes 50 ms to verify. */
static int check_process(const struct session_options *options, struct runtime_options *wanted,
                         struct error *error)
{
    if (options->launch || options->awaits_runtime)
        return 0;

    struct process *process = session_open_process(options->pid, error);
    if (!process)
        return -1;
    wanted->name = runtime_detect(process, wanted, error);
    process_close(process);
    return wanted->name ? 0 : -1;
}

static void configure_recorders(struct fiberprof_bpf *bpf, void *context)
{
    struct image_setup *setup = context;

    stacks_configure(setup->stacks, bpf);
    tracer_configure(setup->tracer, bpf);
}

static int prepare(struct session *session, const struct session_options *options,
                   struct error *error)
{
    struct image_setup *setup = &session->tracker.setup;
    enum mode mode = options->governor.mode;
    struct loader_options wanted = {
        .targets = TRACKER_IMAGES,
        .probes = mode != MODE_SAMPLE,
        .samples = mode != MODE_EXACT || tracer_takes_samples(options->tracer),
        .holds = options->launch != NULL,
        .configure = configure_recorders,
        .context = setup,
    };

    *setup = (struct image_setup){
        .aggregator = aggregator_new(mode, options->ranking),
        .governor = options->governor,
        .runtime = options->runtime,
        .thresholds = options->thresholds,
        .pid = options->pid,
        .holds = options->launch ? HOLD_COMMAND : options->holds,
        .is_descendant = options->is_descendant,
        .tracer = options->tracer,
        .stacks = options->stacks,
    };
    session->tracker.launch = options->launch;
    session->tracker.awaits_runtime = options->awaits_runtime;
    session->tracker.ends_at_exec = options->ends_at_exec;
    if (check_process(options, &setup->runtime, error) < 0)
        return -1;
    if (options->shared_bpf) {
        setup->loader = options->shared_bpf->loader;
        setup->costs = options->shared_bpf->costs;
        setup->bell_fd = session->nudge_fd;
        return 0;
    }
    wanted.runtimes = runtime_ids_needed(&setup->runtime);
    setup->loader = loader_open(&wanted, error);
    if (!setup->loader)
        return -1;
    session->calibration = loader_empty_probes(setup->loader, getpid());
    setup->costs = calibrate(wanted.probes ? &session->calibration : NULL, wanted.samples);
    return 0;
}

static int start_thread(struct session *session, struct error *error)
{
    int code = pthread_create(&session->thread, NULL, measure, session);

    session->has_thread = code == 0;
    return code ? fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code)) : 0;
}

struct session *session_start(const struct session_options *options, struct error *error)
{
    struct session *session = xcalloc(1, sizeof *session);
    sigset_t all, before;

    pthread_mutex_init(&session->lock, NULL);
    session->shared_bpf = options->shared_bpf;
    session->end_by_ns = INT64_MAX;
    session->delivers_every_ns = options->delivers_every_ns;
    session->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    session->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    /* Signals are for the caller's thread, and one would make the verifier give up. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool was_raised = !options->shared_bpf && priority_raise();
    bool has_failed = prepare(session, options, error) < 0 ||
                      tracker_start(&session->tracker, error) < 0 ||
                      start_thread(session, error) < 0;
    priority_restore(was_raised);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!has_failed)
        return session;
    session_free(session);
    return NULL;
}

void session_end(struct session *session)
{
    if (!session->has_thread)
        return;
    pthread_mutex_lock(&session->lock);
    tracker_end(&session->tracker);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(session->nudge_fd, 1);
    pthread_join(session->thread, NULL);
    session->has_thread = false;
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
    return !session->is_ending;
}

void session_free(struct session *session)
{
    session_end(session);
    tracker_release(&session->tracker);
    probes_release(&session->calibration);
    session_free_delivery(session->delivery);
    if (!session->shared_bpf)
        loader_close(session->tracker.setup.loader);
    aggregator_free(session->tracker.setup.aggregator);
    close(session->news_fd);
    close(session->nudge_fd);
    pthread_mutex_destroy(&session->lock);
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
    pthread_mutex_lock(&session->lock);
    copy_status(session, status);
    pthread_mutex_unlock(&session->lock);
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

    pthread_mutex_lock(&session->lock);
    tracker_poll(tracker);
    dump->pid = tracker->setup.pid;
    dump->command = dump_text(dump, tracker->command);
    dump->runtime = tracker->runtime;
    if (tracker->runtime_version[0])
        dump->runtime_version = dump_text(dump, tracker->runtime_version);
    dump->start_unix_ns = tracker->start_unix_ns;
    dump->duration_ns = now_ns() - tracker->start_ns;
    dump_seen(dump, tracker->setup.aggregator);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(session->nudge_fd, 1);
}
