#include "model/findings/findings.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "model/findings/inquiry.h"

/* The share of a period that we may have slowed, for its rates still to be the target's own. */
#define SLOWED_SHARE_MAX 0.1

static const struct {
    enum unjudged (*find)(const struct inquiry *inquiry);
    double critical_excess; /* 0: never critical */
    double slowed_excess;   /* the most that our slowing the target down can account for */
} rules[FINDING_KINDS] = {
    [FINDING_LONG_SLICE] = {find_long_slices, 10},
    [FINDING_BLOCKING_IN_FIBER] = {find_blocking, 10, INQUIRY_SLOWDOWN_MAX},
    [FINDING_CPU_THROTTLED] = {find_throttling, 5, INFINITY},
    [FINDING_CPU_CONTENTION] = {find_contention, 3, INFINITY},
    [FINDING_QUEUE_DELAY] = {find_queue_delay, 10, INFINITY},
    [FINDING_TINY_SLICES] = {find_tiny_slices, 0},
    [FINDING_IMBALANCE] = {find_imbalance, 0},
    [FINDING_PARK_CHURN] = {find_park_churn, 0},
    [FINDING_GC_PAUSES] = {find_gc_pauses, 10},
    [FINDING_FIBER_GROWTH] = {find_fiber_growth, 100, INFINITY},
};

struct finding *inquiry_raise(const struct inquiry *inquiry, enum subject_type type,
                              const struct suspect *suspect, double excess)
{
    struct finding *finding = vec_push(&inquiry->snapshot->findings);
    double critical_excess = rules[inquiry->kind].critical_excess;

    *finding = (struct finding){
        .kind = inquiry->kind,
        .is_critical = critical_excess > 0 && excess >= critical_excess,
        .excess = excess,
        .subject_type = type,
        .subject = suspect ? suspect->name : inquiry->snapshot->command,
        .location = suspect ? suspect->location : NULL,
        .tid = suspect ? suspect->id : 0,
        .advice = inquiry->clues->advice->texts[inquiry->kind],
    };

    static const char *const names[] = {
        [THRESHOLD_TIME] = "threshold_ns",
        [THRESHOLD_SHARE] = "threshold_pct",
        [THRESHOLD_RATE] = "threshold_per_s",
        [THRESHOLD_COUNT] = "threshold",
    };
    enum threshold_unit unit = finding_table[inquiry->kind].unit;
    inquiry_note(finding, names[unit], inquiry->threshold * (unit == THRESHOLD_SHARE ? 100 : 1));
    return finding;
}

void inquiry_note(struct finding *finding, const char *name, double value)
{
    size_t count = 0;

    while (finding->evidence[count].name)
        count++;
    assert(count < EVIDENCE_MAX - 1);
    finding->evidence[count] = (struct evidence){name, value};
}

bool inquiry_is_estimated(const struct inquiry *inquiry, enum metric metric)
{
    return inquiry->snapshot->quality.estimated & METRIC_BIT(metric);
}

bool inquiry_can_blame(const struct inquiry *inquiry, const struct suspect *group)
{
    const struct advice *advice = inquiry->clues->advice;

    return !group->name || !advice->owns_group || !advice->owns_group(group->name);
}

bool inquiry_is_known(const struct inquiry *inquiry, enum metric metric)
{
    return inquiry->clues->known & METRIC_BIT(metric);
}

enum unjudged inquiry_why_unknown(const struct inquiry *inquiry, unsigned abilities)
{
    unsigned shown = inquiry->clues->abilities & (abilities | SHOWS_WORKERS_ONLY);

    return shown == abilities ? UNJUDGED_MODE : UNJUDGED_RUNTIME;
}

enum unjudged inquiry_why_no_gaps(const struct inquiry *inquiry)
{
    /* With probes alone, a gap that outlasts a burst is never seen. */
    bool sees_long_gaps = inquiry->clues->abilities & SHOWS_CURRENT_FIBER ||
                          inquiry->snapshot->quality.effective_mode == EFFECTIVE_EXACT;

    return sees_long_gaps && inquiry_is_known(inquiry, METRIC_GAPS)
               ? JUDGED
               : inquiry_why_unknown(inquiry, 0);
}

double inquiry_sum_metric(const struct inquiry *inquiry, enum metric metric)
{
    double sum = 0;

    vec_each (worker, &inquiry->clues->workers)
        sum += (double)MAX(worker->values[metric], 0);
    return sum;
}

double inquiry_sum_clue(const struct inquiry *inquiry, enum clue clue)
{
    double sum = 0;

    vec_each (worker, &inquiry->clues->workers)
        sum += (double)worker->clues[clue];
    return sum;
}

static int by_urgency(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->is_critical != b->is_critical)
        return a->is_critical ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->excess != b->excess)
        return a->excess > b->excess ? -1 : 1;
    return strcmp(a->subject ? a->subject : "", b->subject ? b->subject : "");
}

/* Drops the findings from `first` on that we may have caused. True if there were any. */
static bool withdraw_slowed(const struct inquiry *inquiry, size_t first)
{
    struct snapshot *snapshot = inquiry->snapshot;
    size_t count = snapshot->findings.count;

    snapshot->findings.count = first;
    for (size_t i = first; i < count; i++) {
        if (snapshot->findings.items[i].excess > rules[inquiry->kind].slowed_excess)
            snapshot->findings.items[snapshot->findings.count++] = snapshot->findings.items[i];
    }
    return snapshot->findings.count < count;
}

static enum unjudged apply_rule(const struct inquiry *inquiry)
{
    const struct snapshot *snapshot = inquiry->snapshot;
    size_t count = snapshot->findings.count;

    if (!snapshot->clues.advice || snapshot->duration_ns <= 0)
        return UNJUDGED_IDLE;

    enum unjudged why = rules[inquiry->kind].find(inquiry);
    if ((double)inquiry->clues->slowed_ns > SLOWED_SHARE_MAX * inquiry->period_ns &&
        withdraw_slowed(inquiry, count))
        why = UNJUDGED_SLOWED;
    if (snapshot->findings.count > count)
        return JUDGED;
    if (why != UNJUDGED_RUNTIME && why != UNJUDGED_MODE && !snapshot_is_active(snapshot))
        return UNJUDGED_IDLE;
    return why;
}

void findings_draw(struct snapshot *snapshot, const struct thresholds *thresholds)
{
    struct inquiry inquiry = {
        .snapshot = snapshot,
        .clues = &snapshot->clues,
        .period_ns = (double)snapshot->duration_ns,
        .pause_ns = (double)MAX(snapshot->gc.pause_ns, 0),
        .pause_max_ns = (double)MAX(snapshot->gc.pause_max_ns, 0),
    };

    snapshot->findings.count = 0;
    for (inquiry.kind = 0; inquiry.kind < FINDING_KINDS; inquiry.kind++) {
        inquiry.threshold = finding_threshold(thresholds, snapshot->clues.advice, inquiry.kind);
        snapshot->quality.unjudged[inquiry.kind] = apply_rule(&inquiry);
    }
    if (snapshot->findings.count > 0)
        qsort(snapshot->findings.items, snapshot->findings.count, sizeof(struct finding),
              by_urgency);
}
