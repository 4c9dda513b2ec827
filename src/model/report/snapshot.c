#include "model/report/snapshot.h"

#include <stdlib.h>

static void release_rows(struct rows *rows)
{
    vec_each (row, &rows->shown) {
        free((char *)row->name);
        free(row->slice_lengths);
    }
    free(rows->shown.items);
}

void snapshot_release(struct snapshot *snapshot)
{
    release_rows(&snapshot->groups);
    release_rows(&snapshot->fibers);
    release_rows(&snapshot->workers);
    finding_inputs_release(&snapshot->inputs);
    free(snapshot->findings.items);
}

bool snapshot_is_active(const struct snapshot *snapshot)
{
    static const enum metric signs[] = {METRIC_RUN, METRIC_SLICES, METRIC_QUEUED};
    bool is_active = false;

    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        is_active |=
            snapshot->totals.values[signs[i]] > 0 || snapshot->totals.bounds[signs[i]].high;
    return is_active;
}

const struct rows *snapshot_rows(const struct snapshot *snapshot, enum report_by by)
{
    return by == BY_GROUP   ? &snapshot->groups
           : by == BY_FIBER ? &snapshot->fibers
                            : &snapshot->workers;
}

enum metric_scope snapshot_scope(enum report_by by)
{
    return by == BY_GROUP ? IN_GROUP : by == BY_FIBER ? IN_FIBER : IN_WORKER;
}
