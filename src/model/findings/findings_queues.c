/* Findings about fibers that wait for a worker. */
#include <math.h>

#include "model/findings/inquiry.h"

#define WAITS_MIN 5
#define CENSUSES_MIN 3
#define QUEUE_REPORTS_MIN 10
#define BUSY_CORES_MIN 0.2
#define TAIL_FACTOR 5
#define TAIL_WAITS_MIN 200

/*
 * With no list of fibers, bursts can still show that a group's fibers hardly ever park or exit.
 * Each one that was met was then running or queued throughout. Others went unmet, so this is low.
 */
static double inferred_queued_ns(const struct inquiry *inquiry, const struct suspect *group)
{
    double stops = (double)group->clues[CLUE_BURST_STOPS];
    double departures = stops - (double)group->clues[CLUE_BURST_YIELDS];
    double fibers = (double)group->clues[CLUE_FIBERS_MET];
    double slices = (double)group->values[METRIC_SLICES];

    if (stops < CLUES_BURST_STOPS_MIN || fibers <= 0 || slices <= 0)
        return UNKNOWN;
    /* The most times that one fiber may have left the queues in the period, at 95% confidence. */
    if ((2 * departures + 3) / stops * slices / fibers > 1)
        return UNKNOWN;
    return fmax(fibers * inquiry->period_ns - (double)group->values[METRIC_RUN], 0);
}

static double queued_ns_of(const struct inquiry *inquiry, const struct suspect *group)
{
    if (group->values[METRIC_QUEUED] == UNKNOWN)
        return inferred_queued_ns(inquiry, group);
    /* One census that happens on a brief rush stands for all the time since the last. */
    if (group->values[METRIC_QUEUED_P99] == UNKNOWN && inquiry_is_estimated(inquiry, METRIC_CPU) &&
        group->clues[CLUE_QUEUED_CENSUSES] < CENSUSES_MIN)
        return UNKNOWN;
    return (double)group->values[METRIC_QUEUED];
}

static double mean_queue_length(const struct suspect *worker)
{
    double reports = (double)worker->clues[CLUE_QUEUE_REPORTS];

    return reports < QUEUE_REPORTS_MIN ? UNKNOWN
                                       : (double)worker->clues[CLUE_QUEUE_LENGTHS] / reports;
}

/* The share of the period in which the world was not stopped. */
static double moving_share(const struct inquiry *inquiry)
{
    return fmax(1 - inquiry->pause_ns / inquiry->period_ns, 0);
}

/* A floor can be many times too low, so it never goes by the name of the mean. */
static void note_waits(struct finding *finding, double mean_ns, double length, bool is_floor)
{
    inquiry_note(finding, "wait_mean_ns", is_floor ? UNKNOWN : mean_ns);
    inquiry_note(finding, "queue_len_mean", is_floor ? UNKNOWN : length);
    inquiry_note(finding, "wait_floor_ns", is_floor ? mean_ns : UNKNOWN);
    inquiry_note(finding, "queue_len_floor", is_floor ? length : UNKNOWN);
}

static bool judge_group(const struct inquiry *inquiry, const struct suspect *group)
{
    double queued_ns = queued_ns_of(inquiry, group);
    double slices = (double)group->values[METRIC_SLICES];
    double tail_ns = (double)group->values[METRIC_QUEUED_P99];

    if (queued_ns < WAITS_MIN * inquiry->threshold || slices < 0 ||
        !inquiry_can_blame(inquiry, group))
        return false;

    /* Fibers that never get a worker have no slices, and wait all the longer. */
    double waits = fmax(slices, ceil(queued_ns / inquiry->period_ns));
    double mean_ns = queued_ns / waits;
    /* A pause lengthens only the waits that it meets, each by no more than itself. */
    double waiting = (double)group->values[METRIC_FIBERS];
    mean_ns -= fmin(inquiry->pause_max_ns, inquiry->pause_ns * fmax(waiting, 1) / waits);
    double excess = mean_ns / inquiry->threshold;
    if (slices >= TAIL_WAITS_MIN)
        excess = fmax(excess, (tail_ns - inquiry->pause_max_ns) / TAIL_FACTOR / inquiry->threshold);
    if (excess < 1)
        return false;

    struct finding *finding = inquiry_raise(inquiry, SUBJECT_GROUP, group, excess);
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_CPU) || inquiry->pause_ns > 0;
    note_waits(finding, fmax(mean_ns, 0), queued_ns / inquiry->period_ns,
               group->values[METRIC_QUEUED] == UNKNOWN);
    inquiry_note(finding, "wait_p99_ns", tail_ns);
    inquiry_note(finding, "slices", slices);
    return true;
}

/* Little's law: the wait is the queue's length over the rate at which it is served. */
static void judge_worker(const struct inquiry *inquiry, const struct suspect *worker)
{
    double length = mean_queue_length(worker), slices = (double)worker->values[METRIC_SLICES];
    double busy_ns = (double)worker->values[METRIC_RUN] * moving_share(inquiry);

    /* Its reports come while it is awake, so only the time in fibers counts. */
    if (length < 1 || slices < WAITS_MIN || length * busy_ns / slices < inquiry->threshold)
        return;

    double mean_ns = length * busy_ns / slices;
    struct finding *finding =
        inquiry_raise(inquiry, SUBJECT_WORKER, worker, mean_ns / inquiry->threshold);
    finding->is_estimate = true;
    note_waits(finding, mean_ns, length, false);
    inquiry_note(finding, "wait_p99_ns", UNKNOWN);
    inquiry_note(finding, "slices", slices);
}

/* Queue lengths and floors can show a delay, but not that there is none. */
static enum unjudged why_no_waits(const struct inquiry *inquiry)
{
    if (!inquiry_is_known(inquiry, METRIC_QUEUED) || !inquiry_is_known(inquiry, METRIC_SLICES))
        return inquiry_why_unknown(inquiry, SHOWS_READY);
    return inquiry->period_ns < INQUIRY_PERIOD_MIN_NS ? UNJUDGED_BRIEF : JUDGED;
}

/* It waited long enough for a delay, but there is no count of slices to give a mean. */
static bool has_uncounted_waits(const struct inquiry *inquiry, const struct suspect *group)
{
    return group->values[METRIC_SLICES] == UNKNOWN && inquiry_can_blame(inquiry, group) &&
           queued_ns_of(inquiry, group) >= WAITS_MIN * inquiry->threshold;
}

enum unjudged find_queue_delay(const struct inquiry *inquiry)
{
    double busy_ns =
        inquiry_sum_metric(inquiry, METRIC_RUN) + inquiry_sum_metric(inquiry, METRIC_SCHEDULER);
    enum unjudged why = why_no_waits(inquiry);
    bool has_found = false;

    /* A program that starts many fibers at once, and then rests, has no lasting queue. */
    if (inquiry->period_ns < INQUIRY_PERIOD_MIN_NS || busy_ns < inquiry->period_ns * BUSY_CORES_MIN)
        return why;
    vec_each (group, &inquiry->clues->groups) {
        has_found |= judge_group(inquiry, group);
        if (why == JUDGED && has_uncounted_waits(inquiry, group))
            why = UNJUDGED_MODE;
    }
    if (has_found || inquiry->snapshot->totals.values[METRIC_QUEUED] != UNKNOWN)
        return why;
    vec_each (worker, &inquiry->clues->workers)
        judge_worker(inquiry, worker);
    return why;
}

static double backlog_of(const struct inquiry *inquiry, const struct suspect *worker)
{
    if (worker->values[METRIC_QUEUED] != UNKNOWN)
        return (double)worker->values[METRIC_QUEUED] / inquiry->period_ns;

    double length = mean_queue_length(worker), queued_ns = 0;
    if (length >= 0)
        return length;
    vec_each (group, &inquiry->clues->groups)
        queued_ns += fmax(inferred_queued_ns(inquiry, group), 0);
    return queued_ns / inquiry->period_ns;
}

enum unjudged find_imbalance(const struct inquiry *inquiry)
{
    const struct suspect *busiest = NULL, *idlest = NULL;

    if (inquiry->clues->advice->has_spare_workers)
        return UNJUDGED_RUNTIME;
    if (!inquiry_is_known(inquiry, METRIC_RUN))
        return inquiry_why_unknown(inquiry, 0);
    if (inquiry->period_ns < INQUIRY_PERIOD_MIN_NS)
        return UNJUDGED_BRIEF;
    vec_each (worker, &inquiry->clues->workers) {
        if (!busiest || worker->values[METRIC_RUN] > busiest->values[METRIC_RUN])
            busiest = worker;
        if (!idlest || worker->values[METRIC_IDLE] > idlest->values[METRIC_IDLE])
            idlest = worker;
    }
    if (!busiest || !idlest)
        return JUDGED;

    double busy = (double)(busiest->values[METRIC_RUN] + busiest->values[METRIC_SCHEDULER]) /
                  inquiry->period_ns;
    double idle = (double)idlest->values[METRIC_IDLE] / inquiry->period_ns;
    /* The two overlap for at least this share. Unless fibers wait, there is just little to do. */
    double overlap = busy + idle - 1 - (1 - moving_share(inquiry));
    double backlog = backlog_of(inquiry, busiest);
    if (overlap < inquiry->threshold)
        return JUDGED;
    if (backlog < 0.9)
        return busiest->values[METRIC_QUEUED] != UNKNOWN || mean_queue_length(busiest) >= 0
                   ? JUDGED
                   : inquiry_why_unknown(inquiry, SHOWS_READY);

    struct finding *finding =
        inquiry_raise(inquiry, SUBJECT_WORKER, busiest, overlap / inquiry->threshold);
    finding->is_estimate = inquiry_is_estimated(inquiry, METRIC_RUN);
    inquiry_note(finding, "busy_pct", 100 * busy);
    inquiry_note(finding, "queue_len_mean", backlog);
    inquiry_note(finding, "idle_tid", (double)idlest->id);
    inquiry_note(finding, "idle_pct", 100 * idle);
    return JUDGED;
}
