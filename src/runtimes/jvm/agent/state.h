/* What the parts of the agent's adapter share. */
#pragma once

#include "runtimes/jvm/agent/link.h"
#include "runtimes/jvm/agent/recompilation.h"
#include "runtimes/runtime.h"

struct agent_runtime {
    struct runtime runtime;
    struct adapter adapter;
    struct runtime *plain;
    struct hotspot *vm;     /* NULL with RUNTIME_NAMES, or if it could not be read */
    struct agent_link link; /* not opened with RUNTIME_NAMES */
    bool has_hooks_on;
    struct recompilation recompilation;
    VEC(struct code_location) listed_frames; /* the agent numbers them from 1 */
};

static inline struct agent_runtime *agent_of(struct runtime *runtime)
{
    return (struct agent_runtime *)runtime;
}

/* An adapter's list() and locate(), for a scheduler whose fibers the agent can list. */
int agent_list(struct runtime *runtime, struct listing *listing, struct error *error);
size_t agent_locate_listed(struct runtime *runtime, uint64_t number, struct code_location *frames,
                           size_t capacity);
void agent_forget_listed(struct agent_runtime *agent);
