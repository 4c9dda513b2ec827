/* What each way of looking costs a target on this machine, timed on ourselves in a few ms. */
#pragma once

#include "bpf/abi/target.h"
#include "capture/kernel/probes.h"

struct costs {
    int64_t trap_ns, stepped_trap_ns; /* with no program, and warm caches */
    int64_t hit_ns, stepped_hit_ns;   /* a first guess, with the program */
    int64_t sample_ns;                /* the timer's interrupt, with no program */
    int64_t watchpoint_switch_ns; /* what a watchpoint adds to a switch; 0 where there are none */
};

/* `scratch` is an empty set for our own probes, or NULL if no probes will be used. Whatever cannot
 * be timed keeps a figure that is typical of a virtual machine. */
struct costs calibrate(struct probes *scratch, bool samples);

/* Makes the traps and hits those of a watchpoint. Fails if this machine has none that work. */
int calibrate_watchpoints(struct costs *costs, struct error *error);

/* Our programs time themselves in the target. This sets the prices of a hit and of a sample by the
 * latest runs. */
void calibrate_in_target(const struct costs *costs, struct target *target);
