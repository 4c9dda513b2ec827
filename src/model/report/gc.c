#include "model/report/gc.h"

#include <sys/param.h>

#include "model/report/metric.h"

struct gc_figures gc_unknown(void)
{
    return (struct gc_figures){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                               UNKNOWN, UNKNOWN, UNKNOWN, false};
}

bool gc_is_known(const struct gc_figures *figures)
{
    return figures->cycles != UNKNOWN || figures->pauses != UNKNOWN ||
           figures->mark_ns != UNKNOWN || figures->sweep_ns != UNKNOWN;
}

void gc_bound_longest(struct gc_figures *figures, int64_t low_ns, int64_t high_ns)
{
    int64_t width_ns = high_ns - low_ns;

    figures->longest_low_ns = low_ns;
    figures->longest_high_ns = high_ns;
    /* The widest bucket of Go's histograms is a quarter of its start. */
    figures->pause_max_ns = width_ns <= low_ns / 4 ? low_ns + width_ns / 2 : UNKNOWN;
}

static void add(int64_t *sum, int64_t part)
{
    if (*sum == UNKNOWN || part == UNKNOWN || __builtin_add_overflow(*sum, part, sum))
        *sum = UNKNOWN;
}

void gc_add(struct gc_figures *sum, const struct gc_figures *part)
{
    if (!gc_is_known(part))
        return;
    if (!gc_is_known(sum)) {
        *sum = *part;
        return;
    }
    add(&sum->cycles, part->cycles);
    add(&sum->pauses, part->pauses);
    add(&sum->pause_ns, part->pause_ns);
    add(&sum->mark_ns, part->mark_ns);
    add(&sum->sweep_ns, part->sweep_ns);
    if (sum->pause_ns == UNKNOWN)
        gc_bound_longest(sum, UNKNOWN, UNKNOWN);
    else
        gc_bound_longest(sum, MAX(sum->longest_low_ns, part->longest_low_ns),
                         MAX(sum->longest_high_ns, part->longest_high_ns));
}
