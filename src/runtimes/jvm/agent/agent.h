/*
 * --agent. The agent (sdk/jvm) fires our USDT probes from a JVM's scheduler. Its runtime wraps the
 * plain one that reads the JVM from outside, which still names frames and gives advice.
 */
#pragma once

#include "runtimes/runtime.h"

/* What the hooks cost the target for each slice, probed or not. It is a typical figure that cannot
 * be timed in the target: much of it is the JVM's own bookkeeping for agents, which starts before
 * any code of ours runs, and never stops. */
#define AGENT_SLICE_COST_NS 300

enum agent_support {
    AGENT_USELESS,
    AGENT_HOOKS,
    AGENT_HOOKS_AND_LISTS,
};

/* What the agent can do for the runtime of the adapter called `name`. */
enum agent_support agent_support_for(const char *name);

/* A runtime with HAS_AGENT, which owns `plain`. Or else `plain` itself, after a notice of why. */
struct runtime *agent_take_over(struct runtime *plain, const struct runtime_options *options);

/* The rest is for a runtime with HAS_AGENT that was opened for RUNTIME_MEASURES. */

/* Hands an interval's report to the application, and frees it. It does not wait. */
void agent_show(struct runtime *runtime, char *figures);

/* Of `cpu_ns`, the process's CPU time since the last call, the part that went into compiling again
 * the code that the JVM discarded for the hooks. */
int64_t agent_take_recompile_ns(struct runtime *runtime, int64_t cpu_ns);
