#include <string.h>
#include <unistd.h>

#include "capture/stacks.h"
#include "cli/commands.h"
#include "cli/watch.h"
#include "output/profile_words.h"
#include "output/profile_write.h"

static void refuse_terminal(struct error *error)
{
    error_set(error, STATUS_USAGE,
              "will not write pprof, which is binary, to a terminal; give -o FILE");
}

static void write_profile(struct watch *watch, struct profile *profile)
{
    const struct options *options = watch->options;
    const struct session_status *status = &watch->status;

    profile->pid = options->argv ? watch->launch.pid : options->pid;
    snprintf(profile->command, sizeof profile->command, "%s", status->command);
    snprintf(profile->runtime, sizeof profile->runtime, "%s%s%s", status->runtime,
             status->runtime_version[0] ? " " : "", status->runtime_version);
    profile_write(watch->out, profile,
                  &(struct profile_output){options->format, options->ranking.top, watch->color});
    watch_flush(watch);

    struct profile_notes notes = profile_notes(profile);
    bool hides_notes = options->format == FORMAT_FOLDED || options->format == FORMAT_PPROF;
    for (size_t i = 0; hides_notes && i < notes.count; i++)
        notice("%s", notes.lines[i].text);
    if (profile->total_count == 0 && (options->fiber || options->group))
        notice("no sample matched %s; 'fiberprof -p PID --by fiber' lists fibers and their groups",
               options->fiber ? "--fiber" : "--group");
}

static void record(struct watch *watch, struct stacks *stacks)
{
    if (watch->options->format == FORMAT_PPROF && isatty(fileno(watch->out))) {
        refuse_terminal(&watch->error);
        return;
    }
    watch_wait(watch, INT64_MAX);
    session_end(watch->session);
    session_status(watch->session, &watch->status);

    struct profile *profile = stacks_finish(stacks, &watch->error);
    if (profile && !watch->is_output_closed)
        write_profile(watch, profile);
}

int profile_command(const struct options *options)
{
    struct options adjusted = *options;
    struct watch watch;
    bool uses_stdout = !options->output || strcmp(options->output, "-") == 0;

    if (options->format == FORMAT_PPROF && uses_stdout && isatty(STDOUT_FILENO)) {
        refuse_terminal(&watch.error);
        notice("%s", watch.error.message);
        return watch.error.status;
    }

    enum profile_kind kind = options->parked    ? PROFILE_PARKED
                             : options->off_cpu ? PROFILE_OFF_CPU
                                                : PROFILE_CPU;
    struct stacks *stacks = stacks_new(&(struct stacks_options){
        kind, options->kernel, options->fiber, options->group, options->runtime});

    /* Only parks can need probes, and only in a runtime whose fibers cannot be listed. */
    adjusted.mode = options->parked ? MODE_AUTO : MODE_SAMPLE;
    if (watch_begin(&watch, &adjusted, (struct session_options){.stacks = stacks}))
        record(&watch, stacks);

    int status = watch_end(&watch);
    stacks_free(stacks);
    return status;
}
