#include <unistd.h>

#include "capture/profile/stacks.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/profile_output.h"
#include "cli/run.h"

static int refuse_terminal(const struct options *options, int fd, struct error *error)
{
    if (options->format != FORMAT_PPROF || !isatty(fd))
        return 0;
    return fail(error, STATUS_USAGE,
                "will not write pprof, which is binary, to a terminal; give -o FILE");
}

static void record(struct run *run, struct stacks *stacks)
{
    if (refuse_terminal(run->options, fileno(run->output.file), &run->error) < 0)
        return;
    run_wait(run, INT64_MAX);
    session_end(run->session);
    session_status(run->session, &run->status);

    struct profile *profile = stacks_finish(stacks, &run->error);
    if (!profile || run->is_output_closed)
        return;
    profile->pid = run->pid;
    session_describe_profile(&run->status, profile);
    profile_output_write(run->options, profile, &run->output);
}

int profile_command(const struct options *options)
{
    struct options adjusted = *options;
    struct run run;

    if (!options->output && refuse_terminal(options, STDOUT_FILENO, &run.error) < 0)
        return invocation_end(NULL, NULL, &run.error);
    if (options->scopes)
        return scopes_command(options);

    enum profile_kind kind = options->parked    ? PROFILE_PARKED
                             : options->off_cpu ? PROFILE_OFF_CPU
                                                : PROFILE_CPU;
    struct stacks *stacks = stacks_new(&(struct stacks_options){
        kind, options->kernel, options->fiber, options->group, options->runtime});

    /* Only parks can need probes, and only in a runtime whose fibers cannot be listed. */
    adjusted.mode = options->parked ? MODE_AUTO : MODE_SAMPLE;
    if (run_begin(&run, &adjusted, (struct session_options){.stacks = stacks}))
        record(&run, stacks);

    int status = run_end(&run);
    stacks_free(stacks);
    return status;
}
