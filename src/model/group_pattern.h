/* Which groups --group keeps: the one of exactly that name, or else those that match it as a shell
 * pattern. */
#pragma once

#include <stdbool.h>

/* Zeroed but for `text`, it has seen no name. */
struct group_pattern {
    const char *text; /* NULL: all */
    bool has_exact, has_matched_others;
};

enum group_match {
    GROUP_LEFT_OUT,
    GROUP_KEPT,
    GROUP_KEPT_ALONE, /* the first exact match: discard what was kept before */
};

/* `name` is NULL for what belongs to no fiber. */
enum group_match group_pattern_match(struct group_pattern *pattern, const char *name);
