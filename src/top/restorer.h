/* A child process that puts the terminal back if we die on the screen. No signal handler could do
 * that after SIGKILL, or after a fault in a thread that blocks signals. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct restorer {
    pid_t pid;
    int fd;
};

/* Call it after setupterm() and before any BPF is loaded, or the child would keep the probes on.
 * `notices` is our captured standard error, which the child prints if we die. */
int restorer_start(struct restorer *restorer, int notices, struct error *error);

/* Whether the screen is ours. */
void restorer_arm(const struct restorer *restorer, bool is_armed);
void restorer_stop(struct restorer *restorer);
