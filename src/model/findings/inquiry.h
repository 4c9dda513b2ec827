/* What the rules for findings share while they look at one snapshot. */
#pragma once

#include "model/findings/findings.h"
#include "runtimes/runtime.h"

/* Rates and shares of a shorter period are chance. */
#define INQUIRY_PERIOD_MIN_NS 400e6

/* How many times longer a slice or a gap can be while the agent makes a JVM recompile. */
#define INQUIRY_SLOWDOWN_MAX 10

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

bool inquiry_is_known(const struct inquiry *inquiry, enum metric metric);

/* Why a figure is missing that exact mode gives for a runtime with all of these abilities. */
enum unjudged inquiry_why_unknown(const struct inquiry *inquiry, unsigned abilities);

/* JUDGED if the period could see gaps of any length. */
enum unjudged inquiry_why_no_gaps(const struct inquiry *inquiry);

/* Over all workers. What is unknown adds nothing. */
double inquiry_sum_metric(const struct inquiry *inquiry, enum metric metric);
double inquiry_sum_clue(const struct inquiry *inquiry, enum clue clue);

/* The rules. Each returns what could have hidden a finding from it. */

/* findings_slices.c */
enum unjudged find_long_slices(const struct inquiry *inquiry);
enum unjudged find_blocking(const struct inquiry *inquiry);
enum unjudged find_tiny_slices(const struct inquiry *inquiry);

/* findings_queues.c */
enum unjudged find_queue_delay(const struct inquiry *inquiry);
enum unjudged find_imbalance(const struct inquiry *inquiry);

/* findings_process.c */
enum unjudged find_throttling(const struct inquiry *inquiry);
enum unjudged find_contention(const struct inquiry *inquiry);
enum unjudged find_park_churn(const struct inquiry *inquiry);
enum unjudged find_gc_pauses(const struct inquiry *inquiry);
enum unjudged find_fiber_growth(const struct inquiry *inquiry);
