/* Adds stack records to a profile. A gap or a park waits here until its length is known. */
#pragma once

#include "capture/profile/stack_names.h"
#include "model/group_pattern.h"

/* Zeroed but for the first two. */
struct stack_sums {
    struct profile *profile;
    struct group_pattern groups;
    struct open_stay *stays;
    bool has_thinned;    /* some gaps stand for others */
    bool has_many_parks; /* not all parks have `park_stack` */
    struct intern park_stack;
};

/* All of a record's sample but its stack. */
struct profile_sample stack_sums_describe(struct stack_names *names,
                                          const struct stack_record *record,
                                          struct profile_label labels[PROFILE_MAX_LABELS]);

void stack_sums_add(struct stack_sums *sums, struct stack_names *names,
                    const struct stack_record *record);
void stack_sums_end_stay(struct stack_sums *sums, uint64_t stay, int64_t end_ns);

/* Ends all that are open. If an end may have been lost, they cannot be trusted and are lost too. */
void stack_sums_end_stays(struct stack_sums *sums, int64_t end_ns, bool are_trusted);
