/* Findings about fibers that wait for a worker. */
#include <math.h>

#include "model/findings/rule_context.h"

#define WAITS_MIN 5
#define QUEUE_REPORTS_MIN 10
#define BUSY_CORES_MIN 0.2
#define TAIL_FACTOR 5
#define TAIL_WAITS_MIN 200

/* A lower bound on queued time, for a runtime with no list of fibers. If bursts show that a group's
 * fibers hardly ever park or exit, each fiber that was seen was queued whenever it did not run. */
static double inferred_queued_ns(const struct rule_context *context, const struct subject *group)
{
    double stops = (double)group->inputs[INPUT_BURST_STOPS];
    double departures = stops - (double)group->inputs[INPUT_BURST_REQUEUES];
    double fibers = (double)group->inputs[INPUT_FIBERS_MET];
    double slices = rule_high(group, METRIC_SLICES);

    if (stops < BURST_STOPS_MIN || fibers <= 0 || slices <= 0)
        return UNKNOWN;
    /* Gives up unless, at 95% confidence, each fiber parked or exited at most once in the
     * period. */
    if ((2 * departures + 3) / stops * slices / fibers > 1)
        return UNKNOWN;
    return fmax(fibers * context->period_ns - rule_high(group, METRIC_RUN), 0);
}

static double mean_queue_length(const struct subject *worker)
{
    double reports = (double)worker->inputs[INPUT_QUEUE_REPORTS];

    return reports < QUEUE_REPORTS_MIN ? UNKNOWN
                                       : (double)worker->inputs[INPUT_QUEUE_LENGTHS] / reports;
}

/* The share of the period in which the world was not stopped. */
static double moving_share(const struct rule_context *context)
{
    return fmax(1 - context->pause_ns / context->period_ns, 0);
}

/* A lower bound can be many times too low, so its evidence is not called a mean. */
static void note_waits(struct finding *finding, double mean_ns, double length, bool is_floor)
{
    rule_add_evidence(finding, "wait_mean_ns", is_floor ? UNKNOWN : mean_ns);
    rule_add_evidence(finding, "queue_len_mean", is_floor ? UNKNOWN : length);
    rule_add_evidence(finding, "wait_floor_ns", is_floor ? mean_ns : UNKNOWN);
    rule_add_evidence(finding, "queue_len_floor", is_floor ? length : UNKNOWN);
}

/* A group's mean wait, at its best estimate and at the least. Both are UNKNOWN if nothing tells. */
struct mean_wait {
    double best_ns, least_ns;
    bool is_floor; /* best_ns is only an upper limit */
};

static struct mean_wait mean_wait_of(const struct rule_context *context, const struct subject *row,
                                     double queued_ns, double least_queued_ns)
{
    const struct subject *totals = &context->inputs->totals;
    /* Fibers that never get a worker have no slices, and wait all the longer. */
    double stuck = ceil(queued_ns / context->period_ns);
    /* The waits that were timed count if they alone make a queue on average, or are most of one. */
    bool is_timed = row->timed_waits_ns > fmin(queued_ns / 2, context->period_ns) &&
                    least_queued_ns > context->period_ns;
    double timed_ns =
        is_timed ? row->timed_waits_ns / row->timed_waits * least_queued_ns / queued_ns : 0;

    if (row->values[METRIC_SLICES] != UNKNOWN) {
        double best_ns = queued_ns / fmax((double)row->values[METRIC_SLICES], stuck);
        double least_ns = least_queued_ns / fmax(rule_high(row, METRIC_SLICES), stuck);

        return (struct mean_wait){best_ns, fmax(least_ns, fmin(timed_ns, best_ns)), false};
    }
    if (is_timed) {
        bool are_most = row->timed_waits_ns > queued_ns / 2;

        return (struct mean_wait){(are_most ? row->timed_waits_ns : queued_ns) / row->timed_waits,
                                  timed_ns, !are_most};
    }
    /* With nothing of its own to go by, it is taken to wait as all fibers do. */
    if (totals->values[METRIC_SLICES] == UNKNOWN || totals->values[METRIC_QUEUED] == UNKNOWN)
        return (struct mean_wait){UNKNOWN, UNKNOWN, false};

    double slices = fmax((double)totals->values[METRIC_SLICES], stuck);
    double most_slices = fmax(rule_high(totals, METRIC_SLICES), stuck);
    return (struct mean_wait){(double)totals->values[METRIC_QUEUED] / slices,
                              rule_low(totals, METRIC_QUEUED) / most_slices, false};
}

/* Returns false if the bounds leave it open. */
static bool judge_group(const struct rule_context *context, const struct subject *group)
{
    bool is_floor = group->values[METRIC_QUEUED] == UNKNOWN;
    double queued_ns =
        is_floor ? inferred_queued_ns(context, group) : (double)group->values[METRIC_QUEUED];
    double least_queued_ns = is_floor ? queued_ns : rule_low(group, METRIC_QUEUED);

    if (least_queued_ns < WAITS_MIN * context->threshold || !rule_can_blame(context, group))
        return true;

    struct mean_wait mean = mean_wait_of(context, group, queued_ns, least_queued_ns);
    if (mean.best_ns < 0)
        return false;

    /* A pause lengthens only the waits that it meets, each by no more than itself. */
    double waiting = fmax((double)group->values[METRIC_FIBERS], 1);
    double paused_ns =
        fmin(context->pause_max_ns, context->pause_ns * waiting * mean.best_ns / queued_ns);
    double excess = (mean.least_ns - paused_ns) / context->threshold;
    if (rule_low(group, METRIC_SLICES) >= TAIL_WAITS_MIN)
        excess = fmax(excess, (rule_low(group, METRIC_QUEUED_P99) - context->pause_max_ns) /
                                  TAIL_FACTOR / context->threshold);
    if (excess < 1)
        return mean.best_ns - paused_ns < context->threshold;

    struct finding *finding = rule_raise(context, SUBJECT_GROUP, group, excess);
    finding->is_estimate = rule_is_estimated(context, METRIC_CPU) ||
                           rule_is_estimated(context, METRIC_QUEUED) || context->pause_ns > 0;
    /* A loose count of slices could make the best estimate many times too long. */
    is_floor |= mean.is_floor || mean.best_ns > 2 * mean.least_ns;
    note_waits(finding, fmax((is_floor ? mean.least_ns : mean.best_ns) - paused_ns, 0),
               (is_floor ? least_queued_ns : queued_ns) / context->period_ns, is_floor);
    rule_add_evidence(finding, "wait_p99_ns", rule_value(group, METRIC_QUEUED_P99));
    rule_add_evidence(finding, "slices", rule_value(group, METRIC_SLICES));
    return true;
}

/* Little's law: mean wait = queue length / slices per second. */
static void judge_worker(const struct rule_context *context, const struct subject *worker)
{
    double length = mean_queue_length(worker), slices = rule_high(worker, METRIC_SLICES);
    double busy_ns = rule_low(worker, METRIC_RUN) * moving_share(context);

    /* A worker reports its queue only while awake, so the rate is per second of time in fibers. */
    if (length < 1 || slices < WAITS_MIN || length * busy_ns / slices < context->threshold)
        return;

    double mean_ns = length * busy_ns / slices;
    struct finding *finding =
        rule_raise(context, SUBJECT_WORKER, worker, mean_ns / context->threshold);
    finding->is_estimate = true;
    note_waits(finding, mean_ns, length, false);
    rule_add_evidence(finding, "wait_p99_ns", UNKNOWN);
    rule_add_evidence(finding, "slices", slices);
}

/* Queue lengths and lower bounds can prove a delay, but not its absence. */
static enum unjudged why_no_waits(const struct rule_context *context)
{
    if (!rule_is_known(context, METRIC_QUEUED))
        return rule_why_unknown(context, SHOWS_READY);
    return context->period_ns < RULE_PERIOD_MIN_NS ? UNJUDGED_BRIEF : JUDGED;
}

enum unjudged find_queue_delay(const struct rule_context *context)
{
    double busy_ns =
        rule_sum_metric(context, METRIC_RUN) + rule_sum_metric(context, METRIC_SCHEDULER);
    enum unjudged why = why_no_waits(context);
    size_t findings = context->snapshot->findings.count;

    /* A program that starts many fibers at once, and then rests, has no lasting queue. */
    if (context->period_ns < RULE_PERIOD_MIN_NS || busy_ns < context->period_ns * BUSY_CORES_MIN)
        return why;
    vec_each (group, &context->inputs->groups) {
        if (!judge_group(context, group) && why == JUDGED)
            why = rule_why_unknown(context, 0);
    }
    if (context->snapshot->findings.count > findings || rule_is_known(context, METRIC_QUEUED))
        return why;
    vec_each (worker, &context->inputs->workers)
        judge_worker(context, worker);
    return why;
}

static double backlog_of(const struct rule_context *context, const struct subject *worker)
{
    if (worker->values[METRIC_QUEUED] != UNKNOWN)
        return rule_low(worker, METRIC_QUEUED) / context->period_ns;

    double length = mean_queue_length(worker), queued_ns = 0;
    if (length >= 0)
        return length;
    vec_each (group, &context->inputs->groups)
        queued_ns += fmax(inferred_queued_ns(context, group), 0);
    return queued_ns / context->period_ns;
}

enum unjudged find_imbalance(const struct rule_context *context)
{
    const struct subject *busiest = NULL, *idlest = NULL;

    if (context->inputs->advice->has_spare_workers)
        return UNJUDGED_RUNTIME;
    if (!rule_is_known(context, METRIC_RUN))
        return rule_why_unknown(context, 0);
    if (context->period_ns < RULE_PERIOD_MIN_NS)
        return UNJUDGED_BRIEF;
    vec_each (worker, &context->inputs->workers) {
        if (!busiest || worker->values[METRIC_RUN] > busiest->values[METRIC_RUN])
            busiest = worker;
        if (!idlest || worker->values[METRIC_IDLE] > idlest->values[METRIC_IDLE])
            idlest = worker;
    }
    if (!busiest || !idlest)
        return JUDGED;

    double busy =
        (rule_low(busiest, METRIC_RUN) + rule_low(busiest, METRIC_SCHEDULER)) / context->period_ns;
    double idle = rule_low(idlest, METRIC_IDLE) / context->period_ns;
    /* One worker was busy and the other idle at once for at least this share of the period. */
    double overlap = busy + idle - 1 - (1 - moving_share(context));
    double backlog = backlog_of(context, busiest);
    if (overlap < context->threshold)
        return JUDGED;
    if (backlog < 0.9)
        return busiest->values[METRIC_QUEUED] != UNKNOWN || mean_queue_length(busiest) >= 0
                   ? JUDGED
                   : rule_why_unknown(context, SHOWS_READY);

    struct finding *finding =
        rule_raise(context, SUBJECT_WORKER, busiest, overlap / context->threshold);
    finding->is_estimate = rule_is_estimated(context, METRIC_RUN);
    rule_add_evidence(finding, "busy_pct", 100 * busy);
    rule_add_evidence(finding, "queue_len_mean", backlog);
    rule_add_evidence(finding, "idle_tid", (double)idlest->id);
    rule_add_evidence(finding, "idle_pct", 100 * idle);
    return JUDGED;
}
