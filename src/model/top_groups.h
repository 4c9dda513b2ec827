/* Chooses the groups that have series of their own: those with the most recent run time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uthash.h>

struct ranked_group {
    char *label;
    double recent_run_ns; /* a sum that decays exponentially */
    bool is_top;
    int64_t fibers_settled; /* those that are counted as ungrouped, or ended while it was on top */
    UT_hash_handle hh;
};

/* Zeroed at the start. It keeps every label, of which the kernel's group table bounds the number.
 */
struct top_groups {
    struct ranked_group *by_label;
};

/* Adds the group if it is new. The result lasts until top_groups_release. */
struct ranked_group *top_groups_find(struct top_groups *groups, const char *label);

/* Sets `is_top` on at most `most` groups, and ages the run times by one interval. */
void top_groups_choose(struct top_groups *groups, size_t most, int64_t interval_ns);
void top_groups_release(struct top_groups *groups);
