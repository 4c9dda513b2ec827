#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/cpu/cpu_window.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "output/cpu/cpu_write.h"

static void wait_for_end(struct cpu_window *window, FILE *out, int64_t duration_ns)
{
    int64_t deadline_ns = duration_ns ? now_ns() + duration_ns : INT64_MAX;
    /* With no events asked for, the output reports only that its reader has gone. */
    struct pollfd ends[] = {{cpu_window_end_fd(window), POLLIN, 0}, {fileno(out), 0, 0}};

    while (!invocation_is_interrupted() && !ends[0].revents && !ends[1].revents &&
           now_ns() < deadline_ns) {
        cpu_window_update(window);
        invocation_poll(ends, ARRAY_SIZE(ends),
                        MIN(deadline_ns, now_ns() + CPU_WINDOW_UPDATE_MS * NS_PER_MS));
    }
}

static void write_audit(const struct options *options, struct cpu_audit *audit,
                        struct output *output)
{
    cpu_audit_finish(audit, options->ranking.top);
    if (audit->perf_errno)
        notice("warning: task-clock is missing for some threads: %s; %s",
               strerror(audit->perf_errno),
               audit->perf_errno == EMFILE ? "raise ulimit -n above twice their number"
                                           : "run with sudo, where perf_event_open is allowed");
    if (audit->lost_events)
        notice("warning: too many threads began, so on-cpu and schedstat miss %" PRIu64 " events",
               audit->lost_events);
    if (options->format == FORMAT_JSON)
        cpu_write_json(output_begin(output), audit);
    else
        cpu_write_text(output_begin(output), audit, output->color);
}

int cpu_command(const struct options *options)
{
    struct cpu_audit audit = {0};
    struct launch launch = {0};
    struct error error = {0};
    struct output output;
    pid_t pid = invocation_begin(options, &output, &launch, &error);
    struct cpu_window *window = pid < 0 ? NULL : cpu_window_open(pid, &audit, &error);

    if (!window)
        return invocation_end(&output, &launch, &error);

    bool has_started = !launch.pid || launch_release(&launch, &error) == 0;

    if (has_started) {
        notice("attached to %s (pid %d)", launch.pid ? launch.program : audit.command, audit.pid);
        wait_for_end(window, output.file, options->duration_ns);
    }
    cpu_window_close(window);
    if (has_started)
        write_audit(options, &audit, &output);
    free(audit.threads.items);
    return invocation_end(&output, &launch, &error);
}
