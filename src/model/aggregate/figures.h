/* Turns the aggregator's entries into the figures of one period, with their bounds. */
#pragma once

#include "model/aggregate/aggregator.h"
#include "model/estimate/percentiles.h"

/* Groups are estimated together, because they must add up to the totals. */
struct period_figures {
    const struct aggregator *aggregator;
    enum period period;
    metric_set known[ROW_KINDS], estimated;
    struct figures *groups; /* in the order of the aggregator's list; the caller frees them */
    struct figures totals;
};

/* One row. A value is the best estimate, however wide its bounds. They are 0 if it is counted. */
struct row_figures {
    int64_t values[METRIC_COUNT];
    struct bounds bounds[METRIC_COUNT];
    struct lengths lengths[HISTOGRAM_KINDS]; /* not for a fiber */
};

void figures_of_period(struct period_figures *all, const struct aggregator *aggregator,
                       enum period period);

/* `index` is in the aggregator's list of that kind. False if the row has nothing to show. */
bool figures_are_active(const struct period_figures *all, enum row_kind kind, size_t index);
void figures_of_row(const struct period_figures *all, enum row_kind kind, size_t index,
                    struct row_figures *row);

/* For ranking: a metric's value, and the run time. */
void figures_rank(const struct period_figures *all, enum row_kind kind, size_t index,
                  enum metric key, int64_t rank[2]);
