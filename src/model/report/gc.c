#include "model/report/gc.h"

#include "model/report/metric.h"

struct gc_figures gc_unknown(void)
{
    return (struct gc_figures){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, false};
}

bool gc_is_known(const struct gc_figures *figures)
{
    return figures->cycles != UNKNOWN || figures->pauses != UNKNOWN ||
           figures->mark_ns != UNKNOWN || figures->sweep_ns != UNKNOWN;
}

static void add(int64_t *sum, int64_t part)
{
    if (part != UNKNOWN)
        *sum = *sum == UNKNOWN ? part : *sum + part;
}

void gc_add(struct gc_figures *sum, const struct gc_figures *part)
{
    add(&sum->cycles, part->cycles);
    add(&sum->pauses, part->pauses);
    add(&sum->pause_ns, part->pause_ns);
    add(&sum->mark_ns, part->mark_ns);
    add(&sum->sweep_ns, part->sweep_ns);
    if (part->pause_max_ns > sum->pause_max_ns)
        sum->pause_max_ns = part->pause_max_ns;
}
