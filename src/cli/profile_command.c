#include <unistd.h>

#include "capture/profile/stacks.h"
#include "cli/commands.h"
#include "cli/profile_output.h"
#include "cli/watch.h"

static void refuse_terminal(struct error *error)
{
    error_set(error, STATUS_USAGE,
              "will not write pprof, which is binary, to a terminal; give -o FILE");
}

static void write_profile(struct watch *watch, struct profile *profile)
{
    const struct options *options = watch->options;

    profile->pid = watch->pid;
    session_describe_profile(&watch->status, profile);
    profile_output_write(options, profile, &watch->output);
}

static void record(struct watch *watch, struct stacks *stacks)
{
    if (watch->options->format == FORMAT_PPROF && isatty(fileno(watch->output.file))) {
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

    if (options->format == FORMAT_PPROF && !options->output && isatty(STDOUT_FILENO)) {
        refuse_terminal(&watch.error);
        notice("%s", watch.error.message);
        return watch.error.status;
    }
    if (options->scopes)
        return scopes_command(options);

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
