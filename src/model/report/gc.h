/* What a garbage collector did in a period. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each is UNKNOWN if it was not measured. Cycles and pauses count where they begin. */
struct gc_figures {
    int64_t cycles;
    int64_t pauses, pause_ns, pause_max_ns;
    int64_t mark_ns, sweep_ns; /* on the clock, however many threads were at work */
    bool is_estimated;         /* some of the time went unwatched, so they may be too low */
};

struct gc_figures gc_unknown(void);
bool gc_is_known(const struct gc_figures *figures);

/* An unknown figure in `part` leaves the sum as it is. */
void gc_add(struct gc_figures *sum, const struct gc_figures *part);
