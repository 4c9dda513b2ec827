#include "cli/watch.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/children.h"
#include "cli/invocation.h"

/* How long measuring outlasts --duration if we are stuck on our output. */
#define OVERTIME_NS (250 * NS_PER_MS)

#define SILENT_WAIT_NS (3 * NS_PER_S)

static void take_status(struct watch *watch)
{
    session_status(watch->session, &watch->status);
    if (watch->status.runtime && !watch->is_announced) {
        watch->is_announced = true;
        watch_announce(watch, &watch->status, watch->pid);
    }
}

static void sleep_until(struct watch *watch, int64_t until_ns)
{
    /* With no events asked for, the output reports only that its reader has gone. */
    struct pollfd sources[] = {{session_news_fd(watch->session), POLLIN, 0},
                               {watch->is_output_closed ? -1 : fileno(watch->output.file), 0, 0},
                               {watch->on_request ? watch->request_fd : -1, POLLIN, 0},
                               {watch->tree ? process_tree_news_fd(watch->tree) : -1, POLLIN, 0}};

    invocation_poll(sources, ARRAY_SIZE(sources), until_ns);
    watch->is_output_closed |= sources[1].revents != 0;
    if (sources[0].revents)
        take_status(watch);
    if (sources[3].revents)
        children_take_news(watch);
    if (watch->on_request && sources[2].revents)
        watch->on_request(watch);
}

static bool must_stop(const struct watch *watch)
{
    const struct options *options = watch->options;
    /* A gate that stopped with its reader would pass on a part of what it was to judge. */
    bool outlasts_output = options->fail_on && (options->argv || options->duration_ns);

    return invocation_is_interrupted() || (watch->is_output_closed && !outlasts_output) ||
           watch->error.status != STATUS_OK || watch->status.state >= FOLLOWER_ENDED ||
           now_ns() >= watch->deadline_ns;
}

bool watch_wait(struct watch *watch, int64_t until_ns)
{
    for (children_finish_ended(watch); !must_stop(watch) && now_ns() < until_ns;
         children_finish_ended(watch))
        sleep_until(watch, MIN(until_ns, watch->deadline_ns));
    return !must_stop(watch);
}

static void start_clock(struct watch *watch)
{
    int64_t duration_ns = watch->options->duration_ns;

    watch->start_ns = now_ns();
    watch->deadline_ns = duration_ns ? watch->start_ns + duration_ns : INT64_MAX;
}

void watch_announce(struct watch *watch, const struct session_status *status, pid_t pid)
{
    /* Under `go run`, the time of the build is not the program's. */
    bool is_first =
        !watch->has_begun || (watch->status.is_build_tool && !watch->has_measured_child);

    if (is_first)
        start_clock(watch);
    if (is_first && watch->options->duration_ns) {
        session_end_by(watch->session, watch->deadline_ns + OVERTIME_NS);
        if (watch->tree && !watch->have_children_ended)
            process_tree_end_by(watch->tree, watch->deadline_ns + OVERTIME_NS);
    }
    session_announce(status, pid);
    watch->has_begun = true;
}

static void explain_no_runtime(struct watch *watch)
{
    const struct error *own = &watch->status.error;
    const char *of_children = watch->tree ? "none was seen in its children either"
                              : watch->options->command == COMMAND_REPORT
                                  ? "for its children, leave out --no-children"
                                  : "only a report follows child processes";

    if (watch->status.state == FOLLOWER_FAILED || own->status != STATUS_NO_RUNTIME)
        watch->error = *own;
    else if (watch->child_failure.status != STATUS_OK)
        error_set(&watch->error, watch->child_failure.status, "no process could be measured");
    else
        error_set(&watch->error, own->status, "%s; %s", own->message, of_children);
}

void watch_stop(struct watch *watch)
{
    session_end(watch->session);
    take_status(watch);
    children_stop(watch);
}

static bool await_begin(struct watch *watch, int64_t until_ns)
{
    while (!watch->has_begun && !must_stop(watch) && now_ns() < until_ns)
        sleep_until(watch, MIN(until_ns, watch->deadline_ns));
    return watch->has_begun;
}

static bool await_runtime(struct watch *watch)
{
    start_clock(watch);
    take_status(watch);
    if (watch->options->pid && !await_begin(watch, now_ns() + SILENT_WAIT_NS) && !must_stop(watch))
        notice("no runtime in process %d or below it so far; waiting for one", watch->pid);
    await_begin(watch, INT64_MAX);
    if (!watch->has_begun)
        watch_stop(watch);
    if (!watch->has_begun && !invocation_is_interrupted())
        explain_no_runtime(watch);
    return watch->has_begun;
}

/* A supervisor, or the go tool, may be idle while its children do the work. */
static void point_to_children(struct watch *watch)
{
    watch->children_hint = watch->options->pid ? children_hint(watch->options, watch->pid) : NULL;
    if (watch->children_hint)
        notice("only this process is measured, but %s", watch->children_hint);
    else if (watch->status.is_build_tool)
        notice("this is the toolchain, and not a program that it builds; to measure that, build it "
               "first and give it as the command");
}

static int start_sessions(struct watch *watch, struct session_options *session)
{
    struct error *error = &watch->error;

    if (watch->options->follows_children) {
        struct process *process = session->launch ? NULL : session_open_process(watch->pid, error);

        if (!process && !session->launch)
            return -1;
        process_close(process);
        session->awaits_runtime = true;
        watch->tree = process_tree_open(session, error);
        if (!watch->tree)
            return -1;
    }
    watch->session = session_start(session, error);
    if (!watch->session) {
        children_explain(watch->options, error);
        return -1;
    }
    return watch->tree ? process_tree_start(watch->tree, watch->session, error) : 0;
}

void watch_fill_session(const struct options *options, struct session_options *session)
{
    session->pid = options->pid;
    session->runtime = options->runtime;
    session->ranking = options->ranking;
    session->thresholds = options->thresholds;
    session->governor = (struct governor_options){
        .mode = options->mode,
        .budget = options->budget_pct / 100,
        .frequency_hz = options->frequency_hz,
        .keeps_frequency = options->frequency_given,
    };
}

bool watch_begin(struct watch *watch, const struct options *options, struct session_options session)
{
    *watch = (struct watch){.options = options};

    pid_t pid = invocation_begin(options, &watch->output, &watch->launch, &watch->error);
    return pid >= 0 && watch_attach(watch, pid, session);
}

bool watch_attach(struct watch *watch, pid_t pid, struct session_options session)
{
    const struct options *options = watch->options;

    watch_fill_session(options, &session);
    watch->pid = session.pid = pid;
    if (options->argv) {
        session.launch = &watch->launch;
        watch->launch.signals_descendants = options->follows_children;
    }
    if (start_sessions(watch, &session) < 0 || !await_runtime(watch))
        return false;
    if (!watch->tree)
        point_to_children(watch);
    return true;
}

void watch_flush(struct watch *watch)
{
    if (!watch->is_output_closed && !output_flush(&watch->output))
        watch->is_output_closed = true;
}

int watch_end(struct watch *watch)
{
    if (watch->on_request)
        close(watch->request_fd);
    if (watch->tree)
        process_tree_end(watch->tree);
    if (watch->session) {
        session_end(watch->session);
        session_status(watch->session, &watch->status);
        if (watch->status.state == FOLLOWER_FAILED && watch->error.status == STATUS_OK)
            watch->error = watch->status.error;
        session_free(watch->session);
    }
    process_tree_close(watch->tree);
    free(watch->children.items);
    free(watch->children_hint);
    return invocation_end(&watch->output, &watch->launch, &watch->error);
}
