/* What each way of looking costs a target on this machine, timed on ourselves in a few ms. */
#pragma once

#include "bpf/abi/target.h"
#include "capture/kernel/probes.h"

struct costs {
    int64_t hit_ns, stepped_hit_ns;
    int64_t switch_ns; /* a thread leaving its CPU and coming back */
    int64_t sample_ns;
    int64_t watchpoint_switch_ns; /* what a watchpoint adds to a switch; 0 where there are none */
};

/* `scratch` is an empty set for our own probes, or NULL if no probes will be used. Whatever cannot
 * be timed keeps a figure that is typical of a virtual machine. */
struct costs calibrate(struct probes *scratch, bool samples);

/* The part of such a hit that passes outside our program. */
int64_t calibrate_trap_ns(int64_t hit_ns);

/* Makes `hit_ns` that of a watchpoint. Fails if this machine has none that work. */
int calibrate_watchpoints(struct costs *costs, struct error *error);

/* A loop of nothing but hits has warm caches, and a target does not. Its traps cannot be timed, but
 * our program can, and the two slow down alike. This sets the target's costs by the latest hits. */
void calibrate_in_target(const struct costs *costs, struct target *target);
