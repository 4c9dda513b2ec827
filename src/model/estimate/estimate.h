/* From a period's evidence to each row's figures. docs/overhead.md gives the reasoning. */
#pragma once

#include "model/estimate/bounds.h"
#include "model/estimate/evidence.h"

/* One row, as it goes through the steps below in turn. */
struct figures {
    const struct row_evidence *evidence;
    const int64_t *counted; /* by metric: what was measured directly, or UNKNOWN */
    metric_set inferred;    /* in at least a part of the period */
    struct estimate of[METRIC_COUNT];
    struct estimate ends; /* of fibers that others replaced */
};

/* 1. The inferred part of each metric that has a source of its own. */
void estimate_row(const struct basis *basis, struct figures *row);

/* 2. Shrinks the inferred times of these rows in proportion, until they fit into `room_ns` beside
 * the counted ones. */
void estimate_fit(struct figures *rows, size_t count, int64_t room_ns);

/* 3. For groups. Makes them add up to the totals, which are the runtime's own counts if it has any.
 */
void estimate_reconcile(const struct basis *basis, struct figures *groups, size_t count,
                        struct figures *totals);

/* 4. Adds the counted parts, and the metrics that follow from others. */
void estimate_complete(struct figures *row);

/* CPU time that samples saw and bursts did not, where the runtime shows no current fiber. */
struct estimate estimate_unattributed(const struct basis *basis);

/* By what factor the probes slowed the target down in bursts. */
double estimate_slowdown(const struct basis *basis);

/* The error that the probes' own time may have left in the length of a row's slices. */
double estimate_length_doubt_ns(const struct basis *basis, const struct row_evidence *evidence);
