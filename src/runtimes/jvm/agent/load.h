/* Putting the agent's library into a JVM. */
#pragma once

#include "target/proc/process.h"

#include "runtimes/jvm/hotspot/vm.h"

/* `warning` is as for agent_link_open. Leaves no file behind. A message names only the cause. */
int agent_load(const struct process *process, const struct hotspot *vm, const char *warning,
               struct error *error);
