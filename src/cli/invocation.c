#include "cli/invocation.h"

#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/proc/procfs.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t stop_signal, is_from_terminal;

static void on_stop_signal(int signal, siginfo_t *info, void *context)
{
    static int64_t first_ns;

    (void)context;
    /* The report is stuck in its pipe, and the user insists. One key press can arrive twice. */
    if (!stop_signal)
        first_ns = now_ns();
    else if (now_ns() - first_ns > NS_PER_S)
        _exit(STATUS_FAILED);
    stop_signal = signal;
    is_from_terminal = info->si_code == SI_KERNEL;
}

void invocation_catch_signals(void)
{
    /* stdio throws its buffer away when a write is interrupted. */
    struct sigaction action = {.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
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

bool invocation_is_interrupted(void)
{
    return stop_signal != 0;
}

void invocation_poll(struct pollfd *sources, size_t count, int64_t until_ns)
{
    struct timespec timeout = clock_span(MIN(until_ns - now_ns(), 3600 * NS_PER_S));
    sigset_t signals, before;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    if (!stop_signal)
        ppoll(sources, count, &timeout, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

pid_t invocation_begin(const struct options *options, struct output *output, struct launch *launch,
                       struct error *error)
{
    bool would_corrupt = options->format != FORMAT_TEXT && !options->output;

    if (output_open(output, options->output, error) < 0 ||
        (options->argv && launch_prepare(launch, options->argv, would_corrupt, error) < 0))
        return -1;
    /* Only now, or the command would inherit the signals that we ignore. */
    invocation_catch_signals();
    return options->argv ? launch->pid : options->pid;
}

int invocation_end(struct output *output, struct launch *launch, struct error *error)
{
    if (output)
        output_close(output, error);
    if (error->status != STATUS_OK)
        notice("%s", error->message);
    if (!launch || !launch->pid)
        return error->status;

    /* A command that ignores the signal must not make us unkillable too. */
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        signal(stop_signals[i], SIG_DFL);
    /* Death by a SIGTERM that was not ours is the command's own failure. */
    int to_send = stop_signal ? stop_signal : procfs_has_live_thread(launch->pid) ? SIGTERM : 0;
    int own_status = launch_finish(launch, to_send, stop_signal && is_from_terminal);
    return own_status ? own_status : (int)error->status;
}
