/* The demo's own counts, each printed as one line of JSON. */
#pragma once

#include "load.h"
#include "scheduler.h"

/* Totals so far, while the load runs. */
void counts_print_progress(const struct worker *workers, int worker_count,
                           const struct group *groups, int group_count);

/* Every worker and fiber, once the scheduler has stopped. */
void counts_print_final(const struct worker *workers, int worker_count);
