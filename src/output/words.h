/* The words for a snapshot's enums and times that all formats share. */
#pragma once

#include "model/report/snapshot.h"

#define METRIC_NAME_SIZE 32

const char *words_type(const struct snapshot *snapshot);
extern const char *const mode_words[MODE_SAMPLE + 1];
extern const char *const effective_mode_words[];
extern const char *const fiber_state_words[]; /* NULL for FIBER_UNKNOWN */

/* RFC 3339 in UTC, to the millisecond. */
struct timestamp {
    char text[32];
} words_timestamp(int64_t unix_ns);

/* The metric's name up to its dot, if it has one. */
void words_outer_name(enum metric metric, char name[METRIC_NAME_SIZE]);

/* Takes the first metric out of `set`, with all that share its outer name, and gives that name.
 * False once the set is empty. */
bool words_take_metric(metric_set *set, char name[METRIC_NAME_SIZE]);
