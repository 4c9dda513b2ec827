#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/dump_request.h"
#include "cli/verdict.h"
#include "output/report/report.h"

struct reporter {
    struct run run; /* first, so that its callbacks lead back here */
    struct report report;
    bool has_warned, has_seen_program;
    struct verdict verdict;
};

/* A failure to measure says more than what was found until then. */
static void give_verdict(struct reporter *reporter)
{
    struct run *run = &reporter->run;

    if (run->error.status != STATUS_OK || run->status.state == TRACKER_FAILED)
        return;

    bool is_gate = run->options->fail_on;

    if (run->child_failure.status != STATUS_OK && (is_gate || !reporter->has_seen_program))
        error_set(&run->error, run->child_failure.status,
                  "a child process could not be measured; --no-children leaves them all out");
    else if (is_gate && !reporter->has_seen_program)
        error_set(&run->error, STATUS_NO_RUNTIME,
                  "--fail-on has nothing to judge: %s ran no program with a supported runtime%s",
                  run->status.command,
                  run->status.is_build_tool
                      ? "; give go test -count=1, or judge the tool itself with --no-children"
                      : "");
    else if (is_gate)
        verdict_give(&reporter->verdict, &run->error);

    size_t missed = run->tree ? process_tree_omissions(run->tree)->missed : 0;

    if (is_gate && missed && run->error.status == STATUS_OK)
        error_set(&run->error, STATUS_UNJUDGED,
                  "--fail-on could not judge %zu descendant%s that could not safely be stopped and "
                  "ended too soon; run fiberprof directly on each program to be judged",
                  missed, text_plural(missed));
}

static bool warn_of_cost(const struct run *run, bool has_agent, double cost_pct)
{
    bool is_exact = run->options->mode == MODE_EXACT;

    if (!is_exact && !has_agent)
        return false;
    notice("warning: %s is costing the target about %.0f%% of its CPU time; --mode auto%s keeps "
           "within a budget",
           is_exact ? "exact mode" : "the agent", cost_pct, has_agent ? " without --agent" : "");
    return true;
}

/* Such as `go run`, or rustup's proxy, which has Tokio but only execs. A gate is not about these.
 */
static bool is_launcher(const struct session_status *status, const struct snapshot *summary)
{
    return status->is_build_tool || (status->has_lost_runtime && summary->groups.total == 0);
}

static void report_period(struct reporter *reporter, struct session *session,
                          struct session_status *status, enum period period)
{
    struct run *run = &reporter->run;
    struct snapshot snapshot;

    /* A gate holds even if nobody reads the report. */
    if (!status->runtime || (run->is_output_closed && period != PERIOD_RUN))
        return;
    session_snapshot(session, period, status, &snapshot);
    snapshot.children_hint = run->children_hint;
    if (!run->is_output_closed && (period == PERIOD_RUN || snapshot.duration_ns > 0)) {
        output_begin(&run->output);
        report_write(&reporter->report, &snapshot);
        run_flush(run);
    }
    if (snapshot.quality.budget_used_pct > RUN_COSTLY_PCT &&
        snapshot.duration_ns > 50 * NS_PER_MS && !reporter->has_warned)
        reporter->has_warned = warn_of_cost(run, status->has_agent, snapshot.quality.overhead_pct);
    if (period == PERIOD_RUN && !(run->tree && is_launcher(status, &snapshot))) {
        reporter->has_seen_program = true;
        verdict_add(&reporter->verdict, run->options, &snapshot, status->has_agent);
    }
    snapshot_release(&snapshot);
}

static void report_end(struct reporter *reporter, struct session *session,
                       struct session_status *status)
{
    if (reporter->run.options->interval_ns)
        report_period(reporter, session, status, PERIOD_INTERVAL);
    report_period(reporter, session, status, PERIOD_RUN);
}

static void report_child_end(struct run *run, struct child *child)
{
    report_end((struct reporter *)run, child->session, &child->status);
}

/* After a stall, the reports that are overdue are skipped: the next one covers their time. */
static int64_t next_report_ns(const struct run *run)
{
    int64_t interval_ns = run->options->interval_ns, time_ns = now_ns();

    return interval_ns ? time_ns + interval_ns - (time_ns - run->start_ns) % interval_ns
                       : INT64_MAX;
}

/* The children that were named at the start may have been replaced since. */
static void renew_hint(struct run *run)
{
    char *hint = run->tree ? NULL : children_hint(run->options, run->pid);

    if (hint) {
        free(run->children_hint);
        run->children_hint = hint;
    }
}

/* A whole run: open, load, attach, poll, report. */
int report_command(const struct options *options)
{
    struct reporter reporter = {0};
    struct run *run = &reporter.run;

    if (!run_open(run, options, (struct session_options){0}) || !run_await_load(run) ||
        !run_attach(run)) {
        if (options->fail_on && run->error.status == STATUS_OK)
            error_set(
                &run->error, STATUS_UNJUDGED,
                "--fail-on could not judge: the run was stopped before any runtime was found");
        return run_end(run);
    }

    struct report_options style = {options->format, options->by, options->ranking.key,
                                   run->output.color};
    reporter.report = (struct report){run->output.file, style, false};
    run->on_child_end = report_child_end;
    dump_request_serve(run);

    /* Each session measures on its own thread. report_period polls its maps, and prints. */
    while (run_wait(run, next_report_ns(run))) {
        vec_each (child, &run->children)
            report_period(&reporter, (*child)->session, &(*child)->status, PERIOD_INTERVAL);
        report_period(&reporter, run->session, &run->status, PERIOD_INTERVAL);
    }

    run_stop(run);
    children_finish_ended(run);
    renew_hint(run);
    report_end(&reporter, run->session, &run->status);
    give_verdict(&reporter);
    return run_end(run);
}
