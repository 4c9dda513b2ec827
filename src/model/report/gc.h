/* What a garbage collector did in a period. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each is UNKNOWN if it was not measured. Cycles and pauses count where they begin. */
struct gc_figures {
    int64_t cycles;
    int64_t pauses, pause_ns, pause_max_ns;
    int64_t mark_ns, sweep_ns; /* on the clock, however many threads were at work */
    int64_t longest_low_ns,
        longest_high_ns; /* bounds on pause_max_ns, also where that is UNKNOWN */
    bool is_estimated;   /* some of the time went unwatched, so they may be too low */
};

struct gc_figures gc_unknown(void);
bool gc_is_known(const struct gc_figures *figures);

/* Sets the bounds, and pause_max_ns: their middle if they are close, and otherwise UNKNOWN. */
void gc_bound_longest(struct gc_figures *figures, int64_t low_ns, int64_t high_ns);

/* A `part` of which nothing is known leaves the sum as it is. Otherwise a figure that either lacks
 * is unknown. */
void gc_add(struct gc_figures *sum, const struct gc_figures *part);
