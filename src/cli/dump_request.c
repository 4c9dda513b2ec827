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

static void write_dump(struct watch *watch, const struct dump *dump)
{
    switch (watch->options->format) {
    case FORMAT_JSON:
        dump_write_json(output_begin(&watch->output), dump, 0);
        break;
    case FORMAT_TEXT:
        fputc('\n', output_begin(&watch->output));
        dump_write_text(watch->output.file, dump, 0, watch->output.color);
        break;
    default:
        write_aside(dump);
    }
    watch_flush(watch);
}

static void dump_process(struct watch *watch, pid_t pid, struct session *session,
                         const struct session_status *status)
{
    struct runtime_options runtime = {.name = status->runtime,
                                      .library = watch->options->runtime.library,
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
        write_dump(watch, &dump);
    }
    dump_release(&dump);
}

static void answer(struct watch *watch)
{
    struct signalfd_siginfo ignored;

    if (read(watch->request_fd, &ignored, sizeof ignored) < 0)
        return;
    vec_each (child, &watch->children)
        dump_process(watch, (*child)->pid, (*child)->session, &(*child)->status);
    if (watch->status.runtime)
        dump_process(watch, watch->pid, watch->session, &watch->status);
}

void dump_request_serve(struct watch *watch)
{
    sigset_t signals = request_signal();

    watch->request_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    watch->on_request = watch->request_fd < 0 ? NULL : answer;
}
