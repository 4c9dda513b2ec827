#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run.h"
#include "serve/daemon.h"

int serve_command(const struct options *options)
{
    struct session_options session = {.delivers_every_ns = options->interval_ns};
    struct error error;

    run_fill_session(options, &session);
    invocation_catch_signals();
    daemon_run(&options->serve, &session, invocation_is_interrupted, &error);
    return invocation_end(NULL, NULL, &error);
}
