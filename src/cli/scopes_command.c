/* fiberprof profile --scopes, which needs no BPF and no runtime. */
#include <sys/param.h>

#include "base/clock.h"
#include "capture/scopes/scope_profile.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/profile_output.h"

#define CHECK_EVERY_NS (50 * NS_PER_MS)

static bool has_lost_reader(FILE *out)
{
    return poll(&(struct pollfd){fileno(out), 0, 0}, 1, 0) > 0;
}

static void record(const struct options *options, struct scopes *scopes, pid_t pid,
                   struct output *output, struct error *error)
{
    int64_t deadline_ns = options->duration_ns ? now_ns() + options->duration_ns : INT64_MAX;
    struct scope_recording recording;
    struct scope_poller *poller = &recording.poller;

    scope_recording_begin(&recording, scopes, options->frequency_hz);
    while (now_ns() < deadline_ns && !poller->has_ended && !invocation_is_interrupted() &&
           !has_lost_reader(output->file) &&
           scope_poller_run(poller, MIN(deadline_ns, now_ns() + CHECK_EVERY_NS), error) == 0)
        ;

    struct profile *profile =
        scope_recording_end(&recording, scopes_process(scopes)->command, options->group);
    profile->pid = pid;
    if (scopes_exist(scopes)) {
        profile_output_write(options, profile, output);
    } else if (error->status == STATUS_OK) {
        error_set(error, STATUS_NO_RUNTIME,
                  "process %d entered no scope; it needs fiberprof/scope.h or the Dart package, in "
                  "a build that keeps them",
                  pid);
    }
    profile_free(profile);
}

int scopes_command(const struct options *options)
{
    struct launch launch = {0};
    struct error error = {0};
    struct output output;
    pid_t pid = invocation_begin(options, &output, &launch, &error);
    struct scopes *scopes = pid < 0 ? NULL : scopes_open(pid, &error);

    if (scopes && (!launch.pid || launch_release(&launch, &error) == 0)) {
        notice("attached to %s (pid %d), %s",
               launch.pid ? launch.program : scopes_process(scopes)->command, pid,
               scopes_exist(scopes) ? "scopes" : "waiting for its first scope");
        record(options, scopes, pid, &output, &error);
    }
    scopes_close(scopes);
    return invocation_end(&output, &launch, &error);
}
