/* What the agent would hook in a JVM, looked at from outside, so before anything is loaded. */
#pragma once

#include "runtimes/jvm/hotspot/redefinition.h"

/*
 * For the scheduler of the adapter called `name`. Fails if a class of it that is loaded lacks what
 * the agent needs. `loss` is what placing the hooks would cost; nothing, if they are in place.
 */
int agent_check_scheduler(const struct process *process, const char *name,
                          struct redefinition_loss *loss, struct error *error);
