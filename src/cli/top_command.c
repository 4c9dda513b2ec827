#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run.h"
#include "top/captured_output.h"
#include "top/frame.h"
#include "top/terminal.h"

/* The first screen does not wait for a whole interval. */
#define FIRST_INTERVAL_NS (300 * NS_PER_MS)
#define TRIM_EVERY_NS NS_PER_S
#define SUMMARY_ROWS 20

struct top {
    struct run run;
    struct terminal terminal;
    struct view view;
    struct snapshot snapshots[PERIODS];
    bool has_whole_run; /* that snapshot is as new as the interval's */
    int64_t refresh_at_ns;
    int command_output; /* a held file, or -1 */
    off_t notices_seen;
};

/* A command shares neither the keyboard nor the screen. */
static bool begin(struct top *top, const struct options *options)
{
    if (!options->argv)
        return run_begin(&top->run, options, (struct session_options){0});

    notice("starting %s; its output is held until top ends", options->argv[0]);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int saved[] = {captured_divert(STDIN_FILENO, nothing),
                   captured_divert(STDOUT_FILENO, top->command_output),
                   captured_divert(STDERR_FILENO, top->command_output)};
    bool has_begun = run_begin(&top->run, options, (struct session_options){0});

    for (int stream = 0; stream < (int)ARRAY_SIZE(saved); stream++)
        captured_undivert(stream, saved[stream]);
    close(nothing);
    output_open(&top->run.output, NULL, &top->run.error);
    return has_begun;
}

static void take_snapshot(struct top *top, enum period period)
{
    snapshot_release(&top->snapshots[period]);
    session_snapshot(top->run.session, period, &top->run.status, &top->snapshots[period]);
    top->has_whole_run = period == PERIOD_RUN;
}

static void warn_of_cost(struct top *top)
{
    double cost_pct = top->snapshots[PERIOD_INTERVAL].quality.budget_used_pct;

    if (top->run.options->mode != MODE_EXACT && top->run.status.has_agent &&
        cost_pct > RUN_COSTLY_PCT)
        snprintf(top->view.notice, sizeof top->view.notice,
                 "The agent has cost the target about %.0f%% of its CPU time; --budget cannot "
                 "limit it.",
                 cost_pct);
    else if (top->run.options->mode == MODE_EXACT && cost_pct > RUN_COSTLY_PCT)
        snprintf(top->view.notice, sizeof top->view.notice,
                 "Exact mode has cost the target about %.0f%% of its CPU time; --mode auto keeps "
                 "within a budget.",
                 cost_pct);
}

static void update(struct top *top)
{
    struct view *view = &top->view;
    const struct snapshot *wanted = &top->snapshots[view->is_whole_run];
    bool has_changed = view->snapshot != wanted;

    if (!view->is_paused && now_ns() >= top->refresh_at_ns) {
        take_snapshot(top, PERIOD_INTERVAL);
        top->refresh_at_ns = now_ns() + top->run.options->interval_ns;
        warn_of_cost(top);
        has_changed = true;
    }
    if (view->is_whole_run && !top->has_whole_run) {
        take_snapshot(top, PERIOD_RUN);
        has_changed = true;
    }
    if (has_changed)
        view_show(view, wanted);
    captured_new_line(top->terminal.notices, &top->notices_seen, view->notice, sizeof view->notice);
    if (top->command_output >= 0)
        captured_trim(top->command_output);
}

static bool is_needed_at_the_keys(void)
{
    return invocation_is_interrupted() || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

/* A pause holds the stack too, once there is one. */
static int64_t stack_due_ns(const struct view *view)
{
    const struct fiber_stack *stack = &view->stack;

    return view->is_paused && stack->due_ns && !stack->wants_samples ? INT64_MAX : stack->due_ns;
}

static void wait_for_news(struct top *top)
{
    struct run *run = &top->run;
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0},
                               {session_news_fd(run->session), POLLIN, 0},
                               {top->terminal.resize_fd, POLLIN, 0}};
    int64_t stack_ns = stack_due_ns(&top->view), until_ns = now_ns() + TRIM_EVERY_NS;

    until_ns = MIN(until_ns, MIN(run->deadline_ns, stack_ns));
    invocation_poll(sources, ARRAY_SIZE(sources),
                    top->view.is_paused ? until_ns : MIN(until_ns, top->refresh_at_ns));
    run->is_output_closed |= (sources[0].revents & ~POLLIN) != 0;
    if (sources[1].revents)
        session_status(run->session, &run->status);
    while (!top->view.wants_to_quit && view_take_key(&top->view))
        continue;
    /* Only what was due before these keys, so that their effect is on the screen first. */
    if (stack_ns == stack_due_ns(&top->view) && now_ns() >= stack_ns && !top->view.wants_to_quit)
        fiber_stack_update(&top->view.stack, is_needed_at_the_keys);
}

static void run_screen(struct top *top)
{
    struct run *run = &top->run;
    const struct options *options = run->options;
    struct session_options target = {
        .pid = run->pid,
        .runtime = options->runtime,
        .governor = {.budget = options->budget_pct / 100, .frequency_hz = options->frequency_hz},
    };

    target.runtime.wants_agent = run->status.has_agent;
    if (terminal_take(&top->terminal, run->output.color, &run->error) < 0)
        return;
    view_init(&top->view, options->ranking.key, &target);
    top->snapshots[PERIOD_INTERVAL] = (struct snapshot){
        .pid = target.pid, .command = run->status.command, .runtime = run->status.runtime};
    top->refresh_at_ns = now_ns() + MIN(options->interval_ns, FIRST_INTERVAL_NS);
    while (!top->view.wants_to_quit && run_wait(run, 0)) {
        update(top);
        terminal_follow_size(&top->terminal);
        frame_draw(&top->view);
        wait_for_news(top);
    }
    terminal_give_back(&top->terminal);
    view_release(&top->view);
}

/* For a screen that went away unasked. */
static void write_summary(struct top *top)
{
    struct run *run = &top->run;
    struct report_options style = {FORMAT_TEXT, BY_GROUP, run->options->ranking.key,
                                   run->output.color};
    struct report report = {output_begin(&run->output), style, false};

    take_snapshot(top, PERIOD_RUN);

    struct snapshot summary = top->snapshots[PERIOD_RUN];
    summary.groups.shown.count = MIN(summary.groups.shown.count, SUMMARY_ROWS);
    if (run->status.state == TRACKER_ENDED && now_ns() < run->deadline_ns)
        notice("%s (pid %d) has ended", summary.command, summary.pid);
    report_write(&report, &summary);
    run_flush(run);
}

static int run_on_screen(struct top *top, const struct options *options)
{
    struct run *run = &top->run;
    bool has_begun = begin(top, options);

    if (has_begun) {
        run_screen(top);
        session_end(run->session);
    }
    if (has_begun && !top->view.wants_to_quit && !invocation_is_interrupted() &&
        !run->is_output_closed && run->error.status == STATUS_OK)
        write_summary(top);
    for (enum period period = 0; period < PERIODS; period++)
        snapshot_release(&top->snapshots[period]);

    int status = run_end(run);
    if (top->command_output >= 0) {
        captured_replay(top->command_output, STDOUT_FILENO);
        close(top->command_output);
    }
    return status;
}

int top_command(const struct options *options)
{
    struct options adjusted = *options;
    struct top top = {.command_output = -1};
    struct error error = {0};

    adjusted.ranking.top = 0;
    if (terminal_open(&top.terminal, &error) < 0)
        return invocation_end(NULL, NULL, &error);
    if (options->argv)
        top.command_output = captured_open(&error);

    int status = error.status == STATUS_OK ? run_on_screen(&top, &adjusted)
                                           : invocation_end(NULL, NULL, &error);
    terminal_close(&top.terminal);
    return status;
}
