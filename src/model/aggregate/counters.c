#include "model/aggregate/counters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

static bool is_level(enum metric metric)
{
    return metric == METRIC_FIBERS || metric_table[metric].kind == KIND_LEVEL;
}

/* Names that differ only in their invalid bytes must share a row, or a series would come twice. */
static char *label_for(enum row_kind kind, uint64_t id, const char *name)
{
    if (kind == ROW_WORKER)
        return xasprintf("%" PRIu64, id);
    return text_valid_utf8(name ? name : COUNTERS_UNNAMED);
}

static struct counter_row *find_row(struct counters *counters, enum row_kind kind,
                                    const char *label)
{
    vec_each (row, &counters->rows[kind]) {
        if (strcmp(row->label, label) == 0)
            return row;
    }
    return NULL;
}

static struct counter_row *row_for(struct counters *counters, enum row_kind kind, const char *label)
{
    struct counter_row *row = find_row(counters, kind, label);

    if (!row) {
        row = vec_push(&counters->rows[kind]);
        row->label = xstrdup(label);
    }
    return row;
}

static void add_delta(struct counters *counters, struct counter_row *row, const struct delta *delta)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        double value = (double)delta->values[metric], *sum = &row->values[metric];

        if (value < 0) {
            /* The row ran while this metric was unknown, so its counter is too low. */
            if (row->had & METRIC_BIT(metric) && delta->values[METRIC_CPU] > 0 &&
                metric_table[metric].kind == KIND_COUNT)
                counters->estimated_ns[metric] = counters->observed_ns;
            continue;
        }
        row->had |= METRIC_BIT(metric);
        if (metric_table[metric].kind == KIND_MAXIMUM)
            *sum = MAX(*sum, value);
        else if (metric_table[metric].kind != KIND_PERCENTILE)
            *sum += value;
    }
    for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++) {
        for (int i = 0; i < COARSE_BUCKETS; i++)
            row->histograms[kind].weights[i] += delta->histograms[kind].weights[i];
        row->histograms[kind].sum_ns += delta->histograms[kind].sum_ns;
    }
}

/* NULL for BPF's own (other) group, whose fibers are already counted as ungrouped. */
static struct ranked_row *rank_of(struct counters *counters, enum row_kind kind,
                                  const struct delta *delta)
{
    char *label = label_for(kind, delta->id, delta->name);
    struct ranked_row *rank =
        strcmp(label, COUNTERS_OTHER) != 0 ? top_rows_find(&counters->ranks[kind], label) : NULL;

    free(label);
    return rank;
}

static void count_ungrouped(struct counters *counters, struct ranked_row *group,
                            const struct delta *delta)
{
    int64_t settled = delta->fibers_seen - (group->is_top ? delta->fibers_live : 0);

    if (!group->is_top)
        counters->ungrouped_fibers += MAX(settled - group->fibers_settled, 0);
    group->fibers_settled = MAX(settled, group->fibers_settled);
}

/* Adds each delta to its own row or to (other). A row that drops out of the top is kept, so that
 * its counters never go down. */
static void add_rows(struct counters *counters, enum row_kind kind, const struct deltas *deltas,
                     int64_t interval_ns)
{
    vec_each (delta, &deltas->rows[kind]) {
        struct ranked_row *rank = rank_of(counters, kind, delta);

        if (rank) {
            rank->recent_run_ns += (double)MAX(delta->values[METRIC_RUN], 0);
            rank->alive_ns = counters->observed_ns;
        }
    }
    top_rows_choose(&counters->ranks[kind],
                    kind == ROW_GROUP ? counters->groups_max : COUNTERS_WORKERS_MAX, interval_ns);
    vec_each (delta, &deltas->rows[kind]) {
        struct ranked_row *rank = rank_of(counters, kind, delta);
        bool is_top = rank && rank->is_top;
        struct counter_row *row = row_for(counters, kind, is_top ? rank->label : COUNTERS_OTHER);

        row->rank = is_top ? rank : NULL;
        add_delta(counters, row, delta);
        if (rank && kind == ROW_GROUP)
            count_ungrouped(counters, rank, delta);
    }
}

static void age_rows(struct counters *counters, enum row_kind kind, bool turns_maxima)
{
    /* Thread ids come and go without end. The kernel's group table bounds the number of groups. */
    int64_t expired_ns = kind == ROW_WORKER ? counters->observed_ns - COUNTERS_HOLD_NS : 0;
    size_t kept = 0;

    vec_each (row, &counters->rows[kind]) {
        if (row->rank && row->rank->alive_ns <= expired_ns) {
            free(row->label);
            continue;
        }
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            bool turns = turns_maxima && metric_table[metric].kind == KIND_MAXIMUM;

            if (turns)
                row->older_maxima[metric] = row->values[metric];
            if (turns || is_level(metric))
                row->values[metric] = 0;
        }
        counters->rows[kind].items[kept++] = *row;
    }
    counters->rows[kind].count = kept;
    top_rows_forget(&counters->ranks[kind], expired_ns);
}

static void hold_finding(struct counters *counters, const struct finding *finding)
{
    char *subject =
        finding->subject_type == SUBJECT_PROCESS
            ? xstrdup("")
            : label_for(finding->subject_type == SUBJECT_WORKER ? ROW_WORKER : ROW_GROUP,
                        finding->tid, finding->subject);
    size_t of_kind = 0;

    vec_each (held, &counters->findings) {
        of_kind += held->kind == finding->kind;
        if (held->kind == finding->kind && held->subject_type == finding->subject_type &&
            held->is_critical == finding->is_critical && strcmp(held->subject, subject) == 0) {
            held->seen_ns = counters->observed_ns;
            free(subject);
            return;
        }
    }
    /* Keeps at least one finding of each kind, so that an alert on that kind still fires. */
    if (of_kind && counters->findings.count >= COUNTERS_FINDINGS_MAX) {
        free(subject);
        return;
    }
    *vec_push(&counters->findings) = (struct held_finding){
        finding->kind, finding->subject_type, finding->is_critical, subject, counters->observed_ns};
}

static void add_findings(struct counters *counters, const struct snapshot *interval)
{
    unsigned kinds = 0;
    __typeof__(counters->findings) kept = {0};

    vec_each (held, &counters->findings) {
        if (counters_hold(counters, held->seen_ns))
            *vec_push(&kept) = *held;
        else
            free(held->subject);
    }
    free(counters->findings.items);
    counters->findings = kept;
    vec_each (finding, &interval->findings) {
        hold_finding(counters, finding);
        kinds |= 1U << finding->kind;
    }
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        counters->finding_ns[kind] += kinds >> kind & 1 ? interval->duration_ns : 0;
}

static void add_quality(struct counters *counters, const struct quality *quality,
                        const struct deltas *deltas)
{
    counters->quality = *quality;
    counters->probed_ns += MAX(deltas->probed_ns, 0);
    counters->cost_ns += MAX(deltas->cost_ns, 0);
    counters->samples += MAX(quality->samples, 0);
    counters->probe_hits += MAX(quality->probe_hits, 0);
    counters->lost += MAX(quality->lost, 0);
    counters->unlisted_fibers += MAX(quality->unlisted_fibers, 0);
    counters->ungrouped_fibers += MAX(quality->ungrouped_fibers, 0);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        bool is_estimated = quality->estimated & METRIC_BIT(metric);

        for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
            uint64_t *known_in = &counters->known_in[kind][metric];

            if (deltas->known[kind] & METRIC_BIT(metric))
                *known_in = counters->intervals;
            else if (*known_in && kind != ROW_FIBER) /* its counter has a hole */
                is_estimated = true;
        }
        if (is_estimated)
            counters->estimated_ns[metric] = counters->observed_ns;
    }
}

static int64_t add_if_known(int64_t *sum, int64_t part)
{
    return part == UNKNOWN ? UNKNOWN : (*sum += part);
}

static void add_gc(struct counters *counters, const struct gc_figures *gc)
{
    if (gc_is_known(gc) ? gc->is_estimated : counters->gc_known_in > 0)
        counters->gc_estimated_ns = counters->observed_ns;
    if (!gc_is_known(gc))
        return;
    if (!counters->gc_known_in)
        counters->gc = gc_unknown();
    gc_add(&counters->gc, gc);
    /* Only probes show these. When the probes are back, they resume at their old values. */
    counters->gc.mark_ns = add_if_known(&counters->gc_mark_ns, gc->mark_ns);
    counters->gc.sweep_ns = add_if_known(&counters->gc_sweep_ns, gc->sweep_ns);
    counters->gc_known_in = counters->intervals;
}

void counters_add(struct counters *counters, const struct snapshot *interval,
                  const struct deltas *deltas)
{
    if (interval->duration_ns <= 0)
        return;

    bool turns_maxima = counters->observed_ns - counters->maxima_since_ns >= COUNTERS_HOLD_NS;
    if (turns_maxima)
        counters->maxima_since_ns = counters->observed_ns;
    counters->intervals++;
    counters->observed_ns += interval->duration_ns;
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        age_rows(counters, kind, turns_maxima);
        add_rows(counters, kind, deltas, interval->duration_ns);
    }
    add_quality(counters, &interval->quality, deltas);
    add_gc(counters, &interval->gc);
    add_findings(counters, interval);
}

void counters_release(struct counters *counters)
{
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        vec_each (row, &counters->rows[kind])
            free(row->label);
        free(counters->rows[kind].items);
        top_rows_forget(&counters->ranks[kind], INT64_MAX);
    }
    vec_each (held, &counters->findings)
        free(held->subject);
    free(counters->findings.items);
    *counters = (struct counters){.groups_max = counters->groups_max};
}

static bool is_recent(const struct counters *counters, uint64_t interval)
{
    return interval && counters->intervals - interval <= COUNTERS_NULL_INTERVALS;
}

bool counters_show(const struct counters *counters, enum row_kind kind,
                   const struct counter_row *row, enum metric metric)
{
    return (!row->rank || row->rank->is_top) && row->had & METRIC_BIT(metric) &&
           is_recent(counters, counters->known_in[kind][metric]);
}

bool counters_show_gc(const struct counters *counters)
{
    return is_recent(counters, counters->gc_known_in);
}

double counters_value(const struct counter_row *row, enum metric metric)
{
    return MAX(row->values[metric], row->older_maxima[metric]);
}

bool counters_hold(const struct counters *counters, int64_t time_ns)
{
    return time_ns && counters->observed_ns - time_ns < COUNTERS_HOLD_NS;
}
