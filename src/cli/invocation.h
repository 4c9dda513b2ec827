/* What a command that measures owes its caller, with or without a session: stopping at a signal,
 * the output, `-- CMD` and the exit code. */
#pragma once

#include <poll.h>

#include "cli/options.h"
#include "cli/output.h"
#include "target/proc/launch.h"

void invocation_catch_signals(void);

bool invocation_is_interrupted(void);

/* Returns at `until_ns`, at an event or at a signal to stop, even one that came before. */
void invocation_poll(struct pollfd *sources, size_t count, int64_t until_ns);

/* Opens the output, forks the command after "--", which then waits for launch_release(), and
 * catches signals. Returns the target's pid, or -1. */
pid_t invocation_begin(const struct options *options, struct output *output, struct launch *launch,
                       struct error *error);

/* Closes the output, prints the failure and ends the command, if there is one of each: `output` and
 * `launch` may be NULL. Returns the exit code. */
int invocation_end(struct output *output, struct launch *launch, struct error *error);
