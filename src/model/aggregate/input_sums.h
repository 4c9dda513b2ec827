/* The running sums of finding inputs, which the aggregator keeps beside their figures. */
#pragma once

#include "model/aggregate/entry.h"

/* What an entry has for findings. Only groups and workers have one. */
struct entry_inputs {
    int64_t inputs[PERIODS][INPUT_COUNT];
    char *location;
    int64_t live, first_live; /* a group's fibers */
};

struct input_sums {
    const struct advice *advice;
    unsigned abilities;
    struct competitors competitors[PERIODS];
    struct fiber_counts fiber_counts[FIBER_COUNT_SPANS];
};

/* Made on first use, and released with the entry. */
struct entry_inputs *input_sums_of(struct entry *entry);
void input_sums_add(struct entry *entry, enum finding_input input, int64_t value);
void input_sums_add_competitor(struct input_sums *input_sums, const struct competitor *competitor);
void input_sums_add_fiber_count(struct input_sums *input_sums, int64_t at_ns, int64_t fibers);

/* The count has been lost, so what follows cannot be compared with what went before. */
void input_sums_forget_fiber_counts(struct input_sums *input_sums);

/* Fills in all but the subject's `values`. */
void input_sums_describe(const struct entry *entry, enum period period, struct subject *subject);
void input_sums_snapshot(const struct input_sums *input_sums, enum period period,
                         struct finding_inputs *inputs);
