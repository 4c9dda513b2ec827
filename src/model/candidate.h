/* A process that could be attached to. */
#pragma once

#include <sys/types.h>

#include "target/proc/container.h"

struct candidate {
    pid_t pid;
    char command[64];
    const char *runtime;
    char runtime_version[32]; /* "" if unknown */
    struct container container;
};
