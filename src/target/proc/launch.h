/* A command that we start, as the user who called sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct launch {
    pid_t pid;
    const char *program;
    bool signals_descendants; /* see launch_finish */
    int gate;                 /* a socket: the child waits on it, and sends a failed exec's errno */
};

/* Forks a child that waits. Call it before there are other threads. */
int launch_prepare(struct launch *launch, char **argv, bool stdout_to_stderr, struct error *error);

/* Lets the child exec, and fails if it cannot. */
int launch_release(struct launch *launch, struct error *error);

/* Asks the command to end with `signal`, unless that is 0 or the terminal has sent it, and waits.
 * With `signals_descendants`, those in its process group get the signal too, as from a terminal.
 * Returns its status as a shell would; 0 if it died of `signal`, or never ran. */
int launch_finish(struct launch *launch, int signal, bool has_got_signal);

/* The user who ran us with sudo; 0 if there is none. */
uid_t launch_sudo_caller(void);
