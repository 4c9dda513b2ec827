/* Chooses the groups, or the workers, that have series of their own: those with the most recent run
 * time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uthash.h>

struct ranked_row {
    char *label;
    double recent_run_ns; /* a sum that decays exponentially */
    bool is_top;
    int64_t alive_ns;       /* when it last was in an interval */
    int64_t fibers_settled; /* already counted: as ungrouped, or as ended while on top */
    UT_hash_handle hh;
};

/* Zeroed at the start. */
struct top_rows {
    struct ranked_row *by_label;
};

/* Adds the row if it is new. The result lasts until it is forgotten. */
struct ranked_row *top_rows_find(struct top_rows *rows, const char *label);

/* Sets `is_top` on at most `most` rows, and ages the run times by one interval. */
void top_rows_choose(struct top_rows *rows, size_t most, int64_t interval_ns);

/* Frees the rows whose `alive_ns` is at most this. */
void top_rows_forget(struct top_rows *rows, int64_t alive_ns);
