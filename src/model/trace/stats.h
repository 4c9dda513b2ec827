/* Statistics of a trace, as plain data. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "model/trace/running_stats.h"

enum stats_by {
    STATS_BY_NOTHING,
    STATS_BY_FIBER,
    STATS_BY_THREAD,
};

enum stats_subject {
    STATS_DECIMAL_ID, /* as the trace spelled it */
    STATS_HEX_ID,
    STATS_NO_ID, /* the lines that name no fiber or thread */
    STATS_OTHER, /* the lines for which the table had no room */
};

struct stats_sums {
    uint64_t count;
    struct running_stats duration_ns, size;
};

struct stats_row {
    char *operation;
    struct stats_sums sums;
    bool sizes_are_fibers; /* not bytes */
};

/* A fiber or a thread. */
struct stats_group {
    enum stats_subject subject;
    uint64_t id;
    char *name; /* NULL if the trace gives none */
    uint64_t count;
    VEC(struct stats_row) rows;
};

struct stats {
    enum stats_by by;
    struct stats_group all;
    VEC(struct stats_group) groups; /* the most events first */
    uint64_t lines, skipped_lines, lost_events;
    uint64_t overflowed_lines; /* under "(other)" for lack of room */
    bool is_incomplete;
};

/* Orders the groups, and each one's rows by operation. */
void stats_sort(struct stats *stats);
void stats_release(struct stats *stats);
