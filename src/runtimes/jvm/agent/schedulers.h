/* What the agent would hook in a JVM, looked at from outside, so before anything is loaded. */
#pragma once

#include "runtimes/jvm/hotspot/redefinition.h"

/* Checks the scheduler of the adapter called `name`. Fails if one of its loaded classes lacks a
 * member that the agent needs. `loss` is what placing the hooks would discard: nothing, if they are
 * in place. */
int agent_check_scheduler(const struct process *process, const char *name,
                          struct redefinition_loss *loss, struct error *error);
