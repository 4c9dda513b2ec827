/* When a run begins, and so when --duration ends it. */
#include "base/clock.h"
#include "cli/run.h"

/* How long measuring outlasts --duration if we are stuck on our output. */
#define OVERTIME_NS (250 * NS_PER_MS)

void run_start_clock(struct run *run)
{
    int64_t duration_ns = run->options->duration_ns;

    run->start_ns = now_ns();
    run->deadline_ns = duration_ns ? run->start_ns + duration_ns : INT64_MAX;
}

void run_announce(struct run *run, const struct session_status *status, pid_t pid)
{
    /* Under `go run`, the time of the build is not the program's. */
    bool is_first = !run->has_begun || (run->status.is_build_tool && !run->has_measured_child);

    if (is_first)
        run_start_clock(run);
    if (is_first && run->options->duration_ns) {
        session_end_by(run->session, run->deadline_ns + OVERTIME_NS);
        if (run->tree && !run->have_children_ended)
            process_tree_end_by(run->tree, run->deadline_ns + OVERTIME_NS);
    }
    session_announce(status, pid);
    run->has_begun = true;
}
