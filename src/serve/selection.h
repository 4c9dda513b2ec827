/* Which processes --name and --cgroup take. */
#pragma once

#include <stdbool.h>

#include "serve/settings.h"
#include "target/proc/scan.h"

static inline bool selection_has_patterns(const struct selection *selection)
{
    return selection->names.count || selection->cgroups.count;
}

bool selection_takes(const struct selection *selection, const struct scanned *process);

/* A shell pattern, against the command, the program's file name, or the whole command line. */
bool selection_matches_name(const char *pattern, const char *command, const char *command_line);

/* Is a process with that /proc/PID/cgroup in `path`, or below it? */
bool selection_matches_cgroup(const char *path, const char *cgroups);
