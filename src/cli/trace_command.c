#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "capture/trace/tracer.h"
#include "cli/commands.h"
#include "cli/run.h"
#include "output/units.h"

#define CHECK_EVERY_NS (250 * NS_PER_MS)

static bool asks_for_gzip(const char *path)
{
    const char *ending = path ? strrchr(path, '.') : NULL;

    return ending && strcmp(ending, ".gz") == 0;
}

/* A share of the target's CPU time, in percent; negative if unknown. */
static double cost_pct(struct run *run, enum period period)
{
    struct snapshot snapshot;

    session_snapshot(run->session, period, &run->status, &snapshot);
    snapshot_release(&snapshot);
    return snapshot.quality.budget_used_pct;
}

static void trace_until_stopped(struct run *run, const struct tracer *tracer)
{
    bool has_warned = false;

    while (run_wait(run, now_ns() + CHECK_EVERY_NS) && !tracer_write_error(tracer)) {
        double percent = has_warned ? 0 : cost_pct(run, PERIOD_INTERVAL);

        if (percent > RUN_COSTLY_PCT) {
            notice("warning: tracing is costing the target about %.0f%% of its CPU time; keep it "
                   "short with -d",
                   percent);
            has_warned = true;
        }
    }
    session_end(run->session);
}

static void tell_outcome(struct run *run, const struct trace_totals *totals)
{
    const struct options *options = run->options;
    double percent = cost_pct(run, PERIOD_RUN);

    notice("traced %" PRIu64 " event%s, at a cost to the target of %s", totals->events,
           totals->events == 1 ? "" : "s",
           percent < 0 ? "no known size" : units_percent(percent / 100).text);
    if (totals->lost)
        notice("warning: %" PRIu64 " more were lost, at the trace.lost lines; write to a file with "
               "-o, or ask for less with -e, --fiber or --min-duration",
               totals->lost);
    if (totals->late)
        notice("%" PRIu64 " became known too late to be written in their order", totals->late);
    if ((totals->events == 0 && (options->fiber || options->group)) ||
        (options->group && !totals->has_group))
        notice("no event matched %s; 'fiberprof -p PID --by fiber' lists fibers and their groups",
               options->fiber ? "--fiber" : "--group");
}

static void record(struct run *run, struct tracer *tracer)
{
    const char *path = run->options->output;

    tracer_write_to(tracer, fileno(output_begin(&run->output)), asks_for_gzip(path));
    trace_until_stopped(run, tracer);

    struct trace_totals totals = tracer_finish(tracer);
    int code = tracer_write_error(tracer);
    if (code == 0)
        tell_outcome(run, &totals);
    else if (code != EPIPE)
        error_set(&run->error, STATUS_FAILED, "cannot write the trace to %s: %s",
                  path ?: "standard output", strerror(code));
}

int trace_command(const struct options *options)
{
    struct options own = *options;
    struct run run;

    own.format = FORMAT_TRACE;
    /* Samples need no probe. */
    own.mode = own.sections == SECTION_CPU ? MODE_SAMPLE : MODE_EXACT;
    own.runtime.is_traced = own.sections & SECTION_SCHED;
    own.runtime.wants_heap = own.sections & SECTION_GC;
    own.runtime.wants_allocations = own.sections & SECTION_ALLOC;

    struct tracer *tracer = tracer_new(&(struct tracer_options){
        .sections = own.sections,
        .filter = {own.fiber, own.min_duration_ns},
        .group = own.group,
        .sample_period_ns = NS_PER_S / own.frequency_hz,
        .sample_after_ns = own.sample_after_ns,
        .sample_for_ns = own.sample_for_ns,
        .runtime = own.runtime,
    });
    if (run_begin(&run, &own, (struct session_options){.tracer = tracer}))
        record(&run, tracer);

    int status = run_end(&run);
    tracer_free(tracer);
    return status;
}
