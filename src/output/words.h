/* The words for a snapshot's enums and times that all formats share. */
#pragma once

#include "model/report/snapshot.h"

#define TIMESTAMP_SIZE 32
#define METRIC_NAME_SIZE 32

const char *words_type(const struct snapshot *snapshot);
const char *words_mode(enum mode mode);
const char *words_effective_mode(enum effective_mode mode);

/* NULL if the state is unknown. */
const char *words_fiber_state(enum fiber_state state);

/* RFC 3339 in UTC, to the millisecond. */
void words_timestamp(int64_t unix_ns, char text[TIMESTAMP_SIZE]);

/* The metric's name up to its dot, if it has one. */
void words_outer_name(enum metric metric, char name[METRIC_NAME_SIZE]);

/* Takes the first metric out of `set`, with all that share its outer name, and gives that name.
 * False once the set is empty. */
bool words_take_metric(metric_set *set, char name[METRIC_NAME_SIZE]);
