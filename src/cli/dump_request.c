#include "cli/dump_request.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "capture/dump/dumper.h"
#include "cli/invocation.h"
#include "output/dump/dump_write.h"

static sigset_t request_signal(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

void dump_request_hold(void)
{
    sigset_t signals = request_signal();

    sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* A dump has no place among the rows of CSV. */
static void write_aside(const struct dump *dump)
{
    /* Not stderr itself, which would take a system call for each word. */
    int fd = dup(STDERR_FILENO);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

    if (out) {
        dump_write_text(out, dump, 0, false);
        fclose(out);
    } else if (fd >= 0) {
        close(fd);
    }
}

static void write_dump(struct run *run, const struct dump *dump)
{
    switch (run->options->format) {
    case FORMAT_JSON:
        dump_write_json(output_begin(&run->output), dump, 0);
        break;
    case FORMAT_TEXT:
        fputc('\n', output_begin(&run->output));
        dump_write_text(run->output.file, dump, 0, run->output.color);
        break;
    default:
        write_aside(dump);
    }
    run_flush(run);
}

static void dump_process(struct run *run, pid_t pid, struct session *session,
                         const struct session_status *status)
{
    struct runtime_options runtime = {.name = status->runtime,
                                      .library = run->options->runtime.library,
                                      .wants_agent = status->has_agent};
    struct dump dump = {0};
    struct error error;
    enum dumper_result result = dumper_read(pid, runtime, invocation_is_interrupted, &dump, &error);

    if (result == DUMPER_CANNOT_LIST)
        session_dump_seen(session, &dump);
    if (result == DUMPER_FAILED) {
        notice("no dump: %s", error.message);
    } else {
        dump_finish(&dump);
        write_dump(run, &dump);
    }
    dump_release(&dump);
}

static void answer(struct run *run)
{
    struct signalfd_siginfo ignored;

    if (read(run->request_fd, &ignored, sizeof ignored) < 0)
        return;
    vec_each (child, &run->children)
        dump_process(run, (*child)->pid, (*child)->session, &(*child)->status);
    if (run->status.runtime)
        dump_process(run, run->pid, run->session, &run->status);
}

void dump_request_serve(struct run *run)
{
    sigset_t signals = request_signal();

    run->request_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    run->on_request = run->request_fd < 0 ? NULL : answer;
}
