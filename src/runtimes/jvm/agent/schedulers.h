/* What the agent would hook in a JVM, looked at from outside, so before anything is loaded. */
#pragma once

#include "runtimes/jvm/hotspot/redefinition.h"

/* Checks the scheduler of the adapter called `name`. Fails if one of its loaded classes lacks a
 * member that the agent needs. Unless the hooks are in place, sets `loss` to what they discard. */
int agent_check_scheduler(const struct hotspot *vm, const struct process *process, const char *name,
                          struct redefinition_loss *loss, struct error *error);
