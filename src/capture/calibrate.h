/* What each way of looking costs a target on this machine, timed on ourselves in a few ms. */
#pragma once

#include "capture/probes.h"

struct costs {
    int64_t hit_ns, stepped_hit_ns;
    int64_t switch_ns; /* a thread leaving its CPU and coming back */
    int64_t sample_ns;
};

/* `scratch` is an empty set for our own probes, or NULL if no probes will be used. Whatever cannot
 * be timed keeps a figure that is typical of a virtual machine. */
struct costs calibrate(struct probes *scratch, bool samples);
