#include "cli/watch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t stop_signal, is_from_terminal;

static void on_stop_signal(int signal, siginfo_t *info, void *context)
{
    (void)context;
    stop_signal = signal;
    is_from_terminal = info->si_code == SI_KERNEL;
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO};
    struct sigaction before;

    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
        sigaction(stop_signals[i], NULL, &before);
        /* Under nohup, go on. */
        if (stop_signals[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int open_output(struct watch *watch)
{
    const char *path = watch->options->output, *no_color = getenv("NO_COLOR"),
               *term = getenv("TERM");

    watch->out = path && strcmp(path, "-") != 0 ? fopen(path, "we") : stdout;
    if (!watch->out)
        return fail(&watch->error, STATUS_FAILED, "cannot write to %s: %s; give -o another path",
                    path, strerror(errno));
    watch->color = isatty(fileno(watch->out)) && !(no_color && *no_color) &&
                   !(term && strcmp(term, "dumb") == 0);
    return 0;
}

static void sleep_until(struct watch *watch, int64_t until_ns)
{
    /* With no events asked for, the output reports only that its reader has gone. */
    struct pollfd sources[] = {{session_news_fd(watch->session), POLLIN, 0},
                               {fileno(watch->out), 0, 0}};
    struct timespec timeout = clock_span(MIN(until_ns - now_ns(), 3600 * NS_PER_S));
    sigset_t signals, before;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    if (!stop_signal)
        ppoll(sources, ARRAY_SIZE(sources), &timeout, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    watch->is_output_closed |= sources[1].revents != 0;
    if (sources[0].revents)
        session_status(watch->session, &watch->status);
}

static bool must_stop(const struct watch *watch)
{
    return stop_signal || watch->is_output_closed || watch->error.status != STATUS_OK ||
           watch->status.state >= FOLLOWER_ENDED || now_ns() >= watch->deadline_ns;
}

bool watch_wait(struct watch *watch, int64_t until_ns)
{
    while (!must_stop(watch) && now_ns() < until_ns)
        sleep_until(watch, MIN(until_ns, watch->deadline_ns));
    return !must_stop(watch);
}

static void start_clock(struct watch *watch)
{
    int64_t duration_ns = watch->options->duration_ns;

    watch->start_ns = now_ns();
    watch->deadline_ns = duration_ns ? watch->start_ns + duration_ns : INT64_MAX;
}

static bool await_runtime(struct watch *watch, pid_t pid)
{
    const struct session_status *status = &watch->status;

    start_clock(watch);
    session_status(watch->session, &watch->status);
    while (!status->runtime && !must_stop(watch))
        sleep_until(watch, watch->deadline_ns);
    if (!status->runtime) {
        struct process process = {.pid = pid};

        snprintf(process.command, sizeof process.command, "%s", status->command);
        if (status->state != FOLLOWER_FAILED && !stop_signal)
            runtime_fail_absent(&process, &watch->options->runtime, &watch->error);
        return false;
    }

    start_clock(watch);
    notice("attached to %s (pid %d), %s%s%s", status->command, pid, status->runtime,
           status->runtime_version[0] ? " " : "", status->runtime_version);
    if (watch->options->mode == MODE_AUTO && !status->can_burst)
        notice("this kernel cannot take probes off quickly (Linux 6.10 can), so the target is only "
               "sampled unless it is nearly idle");
    return true;
}

bool watch_begin(struct watch *watch, const struct options *options, struct session_options session)
{
    *watch = (struct watch){.options = options};
    session.pid = options->pid;
    session.runtime = options->runtime;
    session.ranking = options->ranking;
    session.governor = (struct governor_options){options->mode, options->budget_pct / 100,
                                                 options->frequency_hz, options->frequency_given};

    if (options->argv) {
        bool would_corrupt = options->format != FORMAT_TEXT && !options->output;
        if (launch_prepare(&watch->launch, options->argv, would_corrupt, &watch->error) < 0)
            return false;
        session.pid = watch->launch.pid;
        session.launch = &watch->launch;
        /* Do not start a command whose report would have nowhere to go. */
        if (open_output(watch) < 0)
            return false;
    }
    catch_signals();
    watch->session = session_start(&session, &watch->error);
    /* A wrong pid must not cost the user the file's old contents. */
    if (!watch->session || (!watch->out && open_output(watch) < 0))
        return false;
    return await_runtime(watch, session.pid);
}

bool watch_flush(struct watch *watch)
{
    if (fflush(watch->out) == 0 && !ferror(watch->out))
        return !watch->is_output_closed;
    if (errno != EPIPE && errno != EINTR && !watch->is_output_closed)
        error_set(&watch->error, STATUS_FAILED, "cannot write the report to %s: %s",
                  watch->options->output ? watch->options->output : "standard output",
                  strerror(errno));
    watch->is_output_closed = true;
    return false;
}

int watch_end(struct watch *watch)
{
    if (watch->session) {
        session_end(watch->session);
        session_status(watch->session, &watch->status);
        if (watch->status.state == FOLLOWER_FAILED && watch->error.status == STATUS_OK)
            watch->error = watch->status.error;
        session_free(watch->session);
    }
    if (watch->out && watch->out != stdout)
        fclose(watch->out);
    if (watch->error.status != STATUS_OK)
        notice("%s", watch->error.message);
    if (!watch->launch.pid)
        return watch->error.status;

    /* A command that ignores the signal must not make us unkillable too. */
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        signal(stop_signals[i], SIG_DFL);
    int own_status = launch_finish(&watch->launch, stop_signal ? stop_signal : SIGTERM,
                                   stop_signal && is_from_terminal);
    return own_status ? own_status : (int)watch->error.status;
}
