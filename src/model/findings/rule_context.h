/* What the rules for findings share while they look at one snapshot. */
#pragma once

#include "model/findings/findings.h"
#include "runtimes/runtime.h"

/* In a shorter period, rates and shares are too noisy to judge. */
#define RULE_PERIOD_MIN_NS 400e6

/* How many times longer a slice or a gap can be while the agent makes a JVM recompile. */
#define RULE_SLOWDOWN_MAX 10

struct rule_context {
    struct snapshot *snapshot;
    const struct finding_inputs *inputs;
    enum finding_kind kind;
    double threshold;
    double critical_excess; /* a finding of this many times the threshold is critical; 0: never */
    double period_ns;
    double pause_ns, pause_max_ns; /* of a stopped world, the longest at most; 0 if unknown */
};

/* Adds a finding of the context's kind, for the caller to fill in. `subject` is NULL for the
 * process. */
struct finding *rule_raise(const struct rule_context *context, enum subject_type type,
                           const struct subject *subject, double excess);
void rule_add_evidence(struct finding *finding, const char *name, double value);

/* The bounds of a figure. A rule raises a finding only if it holds at the less favourable one. */
double rule_low(const struct subject *subject, enum metric metric);
double rule_high(const struct subject *subject, enum metric metric);

/* As a report shows it: UNKNOWN if it could be off by a factor of two. */
double rule_value(const struct subject *subject, enum metric metric);

bool rule_is_estimated(const struct rule_context *context, enum metric metric);
bool rule_can_blame(const struct rule_context *context, const struct subject *group);

bool rule_is_known(const struct rule_context *context, enum metric metric);

/* Why a figure is missing that exact mode gives for a runtime with all of these abilities. */
enum unjudged rule_why_unknown(const struct rule_context *context, unsigned abilities);

/* JUDGED if the period could see gaps of any length. */
enum unjudged rule_why_no_gaps(const struct rule_context *context);

/* Over all workers. What is unknown adds nothing. */
double rule_sum_metric(const struct rule_context *context, enum metric metric);
double rule_sum_input(const struct rule_context *context, enum finding_input input);

/* The rules. Each returns JUDGED, or why it could have missed a finding. */

/* findings_slices.c */
enum unjudged find_long_slices(const struct rule_context *context);
enum unjudged find_blocking(const struct rule_context *context);
enum unjudged find_tiny_slices(const struct rule_context *context);

/* findings_queues.c */
enum unjudged find_queue_delay(const struct rule_context *context);
enum unjudged find_imbalance(const struct rule_context *context);

/* findings_process.c */
enum unjudged find_throttling(const struct rule_context *context);
enum unjudged find_contention(const struct rule_context *context);
enum unjudged find_park_churn(const struct rule_context *context);
enum unjudged find_gc_pauses(const struct rule_context *context);
enum unjudged find_fiber_growth(const struct rule_context *context);
