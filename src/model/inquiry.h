/* What the rules for findings share while they look at one snapshot. */
#pragma once

#include "model/findings.h"

/* Rates and shares of a shorter period are chance. */
#define INQUIRY_PERIOD_MIN_NS 400e6

struct inquiry {
    struct snapshot *snapshot;
    const struct clues *clues;
    enum finding_kind kind;
    double threshold;
    double period_ns;
    double pause_ns, pause_max_ns; /* of a stopped world; 0 if unknown */
};

/* Adds a finding of the inquiry's kind, for the caller to fill in. `suspect` is NULL for the
 * process. */
struct finding *inquiry_raise(const struct inquiry *inquiry, enum subject_type type,
                              const struct suspect *suspect, double excess);
void inquiry_note(struct finding *finding, const char *name, double value);

bool inquiry_is_estimated(const struct inquiry *inquiry, enum metric metric);
bool inquiry_can_blame(const struct inquiry *inquiry, const struct suspect *group);

/* Over all workers. What is unknown adds nothing. */
double inquiry_sum_metric(const struct inquiry *inquiry, enum metric metric);
double inquiry_sum_clue(const struct inquiry *inquiry, enum clue clue);

/* findings_slices.c */
void find_long_slices(const struct inquiry *inquiry);
void find_blocking(const struct inquiry *inquiry);
void find_tiny_slices(const struct inquiry *inquiry);

/* findings_queues.c */
void find_queue_delay(const struct inquiry *inquiry);
void find_imbalance(const struct inquiry *inquiry);

/* findings_process.c */
void find_throttling(const struct inquiry *inquiry);
void find_contention(const struct inquiry *inquiry);
void find_park_churn(const struct inquiry *inquiry);
void find_gc_pauses(const struct inquiry *inquiry);
void find_fiber_growth(const struct inquiry *inquiry);
