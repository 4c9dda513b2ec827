/*
 * --agent. The agent (sdk/jvm) fires our USDT probes from a JVM's scheduler. Its runtime is laid
 * over the plain one that reads the JVM from outside, which still names frames and gives advice.
 */
#pragma once

#include "runtimes/runtime.h"

/* A runtime that owns `plain`. Or else `plain` itself, after a notice of why. */
struct runtime *agent_take_over(struct runtime *plain, const struct runtime_options *options);
