/* What a runtime counts about its garbage collector, read with no probe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* More than any total can be. It keeps sums of what a target claims from overflowing. */
#define GC_COUNTER_MAX (1ULL << 60)

struct gc_counters {
    /* Since the process began. A pause adds its time when it ends. */
    uint64_t cycles, pauses, pause_ns;
    /* Bounds on the longest pause that ended since the last read. */
    uint64_t longest_low_ns, longest_high_ns;
    bool lacks_cycles;
};
