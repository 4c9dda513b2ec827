#include "cli/run.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/children.h"
#include "cli/invocation.h"

#define SILENT_WAIT_NS (3 * NS_PER_S)

static void take_status(struct run *run)
{
    session_status(run->session, &run->status);
    if (run->status.runtime && !run->is_announced) {
        run->is_announced = true;
        run_announce(run, &run->status, run->pid);
    }
}

static void sleep_until(struct run *run, int64_t until_ns)
{
    /* With no events asked for, the output reports only that its reader has gone. */
    struct pollfd sources[] = {{session_news_fd(run->session), POLLIN, 0},
                               {run->is_output_closed ? -1 : fileno(run->output.file), 0, 0},
                               {run->on_request ? run->request_fd : -1, POLLIN, 0},
                               {run->tree ? process_tree_news_fd(run->tree) : -1, POLLIN, 0}};

    invocation_poll(sources, ARRAY_SIZE(sources), until_ns);
    run->is_output_closed |= sources[1].revents != 0;
    if (sources[0].revents)
        take_status(run);
    if (sources[3].revents)
        children_take_news(run);
    if (run->on_request && sources[2].revents)
        run->on_request(run);
}

static bool must_stop(const struct run *run)
{
    const struct options *options = run->options;
    /* A gate that stopped with its reader would pass on a part of what it was to judge. */
    bool outlasts_output = options->fail_on && (options->argv || options->duration_ns);

    return invocation_is_interrupted() || (run->is_output_closed && !outlasts_output) ||
           run->error.status != STATUS_OK || run->status.state >= TRACKER_ENDED ||
           now_ns() >= run->deadline_ns;
}

bool run_wait(struct run *run, int64_t until_ns)
{
    for (children_finish_ended(run); !must_stop(run) && now_ns() < until_ns;
         children_finish_ended(run))
        sleep_until(run, MIN(until_ns, run->deadline_ns));
    return !must_stop(run);
}

static void explain_no_runtime(struct run *run)
{
    const struct error *own = &run->status.error;
    const char *of_children = run->tree ? "none was seen in its children either"
                              : run->options->command == COMMAND_REPORT
                                  ? "for its children, leave out --no-children"
                                  : "only a report follows child processes";

    if (run->status.state == TRACKER_FAILED || own->status != STATUS_NO_RUNTIME)
        run->error = *own;
    else if (run->child_failure.status != STATUS_OK)
        error_set(&run->error, run->child_failure.status, "no process could be measured");
    else
        error_set(&run->error, own->status, "%s; %s", own->message, of_children);
}

void run_stop(struct run *run)
{
    session_end(run->session);
    take_status(run);
    children_stop(run);
}

static bool await_begin(struct run *run, int64_t until_ns)
{
    while (!run->has_begun && !must_stop(run) && now_ns() < until_ns)
        sleep_until(run, MIN(until_ns, run->deadline_ns));
    return run->has_begun;
}

static bool await_runtime(struct run *run)
{
    run_start_clock(run);
    take_status(run);
    if (run->options->pid && !await_begin(run, now_ns() + SILENT_WAIT_NS) && !must_stop(run))
        notice("no runtime in process %d or below it so far; waiting for one", run->pid);
    await_begin(run, INT64_MAX);
    if (!run->has_begun)
        run_stop(run);
    if (!run->has_begun && !invocation_is_interrupted())
        explain_no_runtime(run);
    return run->has_begun;
}

/* A supervisor, or the go tool, may be idle while its children do the work. */
static void point_to_children(struct run *run)
{
    run->children_hint = run->options->pid ? children_hint(run->options, run->pid) : NULL;
    if (run->children_hint)
        notice("only this process is measured, but %s", run->children_hint);
    else if (run->status.is_build_tool)
        notice("this is the toolchain, and not a program that it builds; to measure that, build it "
               "first and give it as the command");
}

void run_fill_session(const struct options *options, struct session_options *session)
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

bool run_open(struct run *run, const struct options *options, struct session_options session)
{
    *run = (struct run){.options = options};

    pid_t pid = invocation_begin(options, &run->output, &run->launch, &run->error);
    return pid >= 0 && run_open_process(run, pid, session);
}

bool run_open_process(struct run *run, pid_t pid, struct session_options session)
{
    const struct options *options = run->options;

    run_fill_session(options, &session);
    run->pid = session.pid = pid;
    session.launch = options->argv ? &run->launch : NULL;
    session.follows_children = run->launch.signals_descendants = options->follows_children;
    run->session_options = session;
    run->session = session_open(&session, &run->error);
    if (!run->session)
        children_explain(options, &run->error);
    return run->session;
}

bool run_await_load(struct run *run)
{
    struct shared_bpf *shared_bpf = session_await_load(run->session, &run->error);

    if (shared_bpf && run->options->follows_children)
        return (run->tree = process_tree_open(&run->session_options, shared_bpf, &run->error));
    return shared_bpf;
}

bool run_attach(struct run *run)
{
    if (session_attach(run->session, &run->error) < 0) {
        children_explain(run->options, &run->error);
        return false;
    }
    if ((run->tree && process_tree_start(run->tree, run->session, &run->error) < 0) ||
        !await_runtime(run))
        return false;
    if (!run->tree)
        point_to_children(run);
    return true;
}

bool run_begin(struct run *run, const struct options *options, struct session_options session)
{
    return run_open(run, options, session) && run_await_load(run) && run_attach(run);
}

void run_flush(struct run *run)
{
    if (!run->is_output_closed && !output_flush(&run->output))
        run->is_output_closed = true;
}

int run_end(struct run *run)
{
    if (run->on_request)
        close(run->request_fd);
    if (run->tree)
        process_tree_end(run->tree);
    if (run->session) {
        session_end(run->session);
        session_status(run->session, &run->status);
        if (run->status.state == TRACKER_FAILED && run->error.status == STATUS_OK)
            run->error = run->status.error;
        process_tree_close(run->tree);
        session_free(run->session);
    }
    free(run->children.items);
    free(run->children_hint);
    return invocation_end(&run->output, &run->launch, &run->error);
}
