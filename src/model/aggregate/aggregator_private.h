/* The aggregator's state, which aggregator.c writes and aggregator_snapshot.c reads. */
#pragma once

#include <uthash.h>

#include "model/aggregate/aggregator.h"
#include "model/aggregate/input_sums.h"

struct group_entry {
    struct entry entry;
    int64_t seen, ended, live, live_now; /* fibers: of the run, the interval, and the poll period */
    int64_t met;                         /* those with a row of their own in the interval */
    int64_t moved[PERIODS];
    bool is_revisited;
    UT_hash_handle hh;
};

typedef VEC(struct entry *) entries;

struct aggregator {
    enum mode mode;
    struct ranking ranking;
    struct coverage coverage[PERIODS];
    struct basis bases[PERIODS];
    struct entry totals, *unattributed;
    struct input_sums input_sums;
    entries lists[ROW_KINDS];
    size_t outranked_fibers; /* finished and dropped, since no summary could show them */
    struct group_entry *group_by_name, *unnamed_group;
};

struct ranked {
    struct entry *entry;
    size_t index;    /* in its list */
    int64_t rank[2]; /* the key, and the tie-break */
};

/* Compares two of struct ranked, for qsort: the greater key comes first. */
int aggregator_by_rank(const void *left, const void *right);
