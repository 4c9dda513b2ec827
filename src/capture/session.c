#include "capture/session.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/host.h"
#include "model/dump_seen.h"
#include "model/findings.h"

struct session {
    pthread_mutex_t lock; /* over the follower, its books and the ledger */
    pthread_t thread;
    bool has_thread;
    int news_fd, nudge_fd;
    struct follower follower;
    struct probes calibration;
    int64_t reported_ns; /* the length of the intervals so far */
};

/*
 * Each moment between a spent allowance and our answer is the target's loss. An ordinary thread
 * waits up to a tick behind a busy worker, as do the threads that it starts to close links, so this
 * one asks to be real-time. It hardly runs.
 */
static void become_prompt(void)
{
    struct sched_param lowest = {.sched_priority = 1};

    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &lowest) != 0)
        setpriority(PRIO_PROCESS, gettid(), -20);
}

static void wait_for_work(struct session *session, int64_t next_ns)
{
    struct pollfd sources[] = {
        {ledger_doorbell_fd(session->follower.setup.ledger), POLLIN, 0},
        {session->follower.pidfd, POLLIN, 0},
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
    enum follower_state told = FOLLOWER_WAITING;

    if (session->follower.setup.governor.mode == MODE_AUTO)
        become_prompt();
    while (told < FOLLOWER_ENDED) {
        pthread_mutex_lock(&session->lock);
        ledger_answer_doorbell(session->follower.setup.ledger);
        int64_t next_ns = follower_serve(&session->follower);
        enum follower_state state = session->follower.state;
        pthread_mutex_unlock(&session->lock);

        if (state != told)
            eventfd_write(session->news_fd, 1);
        told = state;
        if (state < FOLLOWER_ENDED)
            wait_for_work(session, next_ns);
    }
    return NULL;
}

/*
 * Tells a wrong pid or program from a lack of privilege, before the time goes into loading BPF.
 * It also narrows `wanted` to the runtime found, since each adapter takes 50 ms to verify.
 */
static int check_process(const struct session_options *options, struct runtime_options *wanted,
                         struct error *error)
{
    if (options->launch)
        return 0;
    if (kill(options->pid, 0) == 0 || errno != ESRCH) {
        if (host_check_privilege(error) < 0)
            return -1;
    }

    struct process *process = process_open(options->pid, error);
    if (!process)
        return -1;
    wanted->name = runtime_detect(process, wanted, error);
    process_close(process);
    return wanted->name ? 0 : -1;
}

static int prepare(struct session *session, const struct session_options *options,
                   struct error *error)
{
    struct image_setup *setup = &session->follower.setup;
    enum mode mode = options->governor.mode;
    struct ledger_options wanted = {
        .targets = FOLLOWER_IMAGES,
        .probes = mode != MODE_SAMPLE,
        .samples = mode != MODE_EXACT || tracer_takes_samples(options->tracer),
        .holds = options->launch != NULL,
        .tracer = options->tracer,
        .stacks = options->stacks,
    };

    *setup = (struct image_setup){
        .books = books_new(mode, options->ranking),
        .governor = options->governor,
        .runtime = options->runtime,
        .thresholds = options->thresholds,
        .pid = options->pid,
        .holds = wanted.holds,
        .tracer = options->tracer,
        .stacks = options->stacks,
    };
    session->follower.launch = options->launch;
    if (check_process(options, &setup->runtime, error) < 0)
        return -1;
    wanted.runtimes = setup->runtime.name ? 1U << adapter_named(setup->runtime.name)->id : ~0U;
    setup->ledger = ledger_open(&wanted, error);
    if (!setup->ledger)
        return -1;
    session->calibration = ledger_empty_probes(setup->ledger);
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

    pthread_mutexattr_t inheriting;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&session->lock, &inheriting);
    pthread_mutexattr_destroy(&inheriting);
    session->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    session->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    /* Signals are for the caller's thread, and one would make the verifier give up. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool has_failed = prepare(session, options, error) < 0 ||
                      follower_start(&session->follower, error) < 0 ||
                      start_thread(session, error) < 0;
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
    follower_end(&session->follower);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(session->nudge_fd, 1);
    pthread_join(session->thread, NULL);
    session->has_thread = false;
}

void session_free(struct session *session)
{
    session_end(session);
    follower_release(&session->follower);
    probes_release(&session->calibration);
    ledger_close(session->follower.setup.ledger);
    books_free(session->follower.setup.books);
    close(session->news_fd);
    close(session->nudge_fd);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

int session_news_fd(const struct session *session)
{
    return session->news_fd;
}

static void copy_status(const struct session *session, struct session_status *status)
{
    const struct follower *follower = &session->follower;

    status->state = follower->state;
    status->error = follower->error;
    status->runtime = follower->runtime;
    status->can_burst = ledger_has_multi_links(follower->setup.ledger);
    memcpy(status->command, follower->command, sizeof status->command);
    memcpy(status->runtime_version, follower->runtime_version, sizeof status->runtime_version);
}

void session_status(struct session *session, struct session_status *status)
{
    eventfd_t ignored;

    eventfd_read(session->news_fd, &ignored);
    pthread_mutex_lock(&session->lock);
    copy_status(session, status);
    pthread_mutex_unlock(&session->lock);
}

void session_snapshot(struct session *session, enum period period, struct session_status *status,
                      struct snapshot *snapshot)
{
    struct follower *follower = &session->follower;

    pthread_mutex_lock(&session->lock);
    follower_poll(follower);
    copy_status(session, status);
    *snapshot = (struct snapshot){
        .pid = follower->setup.pid,
        .command = status->command,
        .runtime = status->runtime,
        .runtime_version = status->runtime_version[0] ? status->runtime_version : NULL,
        .start_unix_ns = follower->start_unix_ns,
    };
    books_snapshot(follower->setup.books, period, snapshot);
    if (period == PERIOD_INTERVAL) {
        snapshot->start_unix_ns += session->reported_ns;
        session->reported_ns += snapshot->duration_ns;
        books_next_interval(follower->setup.books);
    }
    pthread_mutex_unlock(&session->lock);
    findings_draw(snapshot, &follower->setup.thresholds);
    /* Serving may have changed when the thread is next due. */
    eventfd_write(session->nudge_fd, 1);
}

void session_dump_seen(struct session *session, struct dump *dump)
{
    struct follower *follower = &session->follower;

    pthread_mutex_lock(&session->lock);
    follower_poll(follower);
    dump->pid = follower->setup.pid;
    dump->command = dump_text(dump, follower->command);
    dump->runtime = follower->runtime;
    if (follower->runtime_version[0])
        dump->runtime_version = dump_text(dump, follower->runtime_version);
    dump->start_unix_ns = follower->start_unix_ns;
    dump->duration_ns = MAX(clock_read_ns(CLOCK_REALTIME) - follower->start_unix_ns, 0);
    dump_seen(dump, follower->setup.books);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(session->nudge_fd, 1);
}
