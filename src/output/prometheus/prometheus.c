#include "output/prometheus/prometheus.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "output/prometheus/exposition.h"
#include "output/report/finding_words.h"
#include "output/words.h"

#define NAME_SIZE 64
#define HELP_SIZE 160

struct labelled_row {
    const struct counters *counters;
    const struct counter_row *row;
    char *labels;
};

struct scrape {
    FILE *out;
    VEC(const struct prometheus_target) targets;

    enum row_kind kind; /* of `rows` */
    VEC(struct labelled_row) rows;
};

static const char *row_word(enum row_kind kind)
{
    return kind == ROW_GROUP ? "group" : "worker";
}

static bool is_gauge(enum metric metric)
{
    enum metric_kind kind = metric_table[metric].kind;

    return metric == METRIC_FIBERS || kind == KIND_MAXIMUM || kind == KIND_LEVEL;
}

static bool is_time(enum metric metric)
{
    return metric_table[metric].kind == KIND_TIME || metric_table[metric].kind == KIND_MAXIMUM;
}

/* "run_ns" becomes "run_seconds_total", and "parked_by.io" "parked_by_seconds_total". */
static void name_family(enum row_kind kind, enum metric metric, char name[NAME_SIZE])
{
    char stem[METRIC_NAME_SIZE];

    words_outer_name(metric, stem);
    char *unit = strstr(stem, "_ns");
    if (unit)
        *unit = '\0';
    snprintf(name, NAME_SIZE, "%s%s%s%s", kind == ROW_WORKER ? "worker_" : "", stem,
             is_time(metric) ? "_seconds" : "", is_gauge(metric) ? "" : "_total");
}

static void write_metric(const struct scrape *scrape, struct family *family, enum metric metric)
{
    const char *dot = strchr(metric_table[metric].name, '.');
    char reason[NAME_SIZE] = "";

    if (dot)
        snprintf(reason, sizeof reason, ",reason=\"%s\"", dot + 1);
    vec_each (item, &scrape->rows) {
        if (counters_show(item->counters, scrape->kind, item->row, metric))
            (is_time(metric) ? exposition_seconds : exposition_sample)(
                family, "", item->labels, reason, counters_value(item->row, metric));
    }
}

static void write_metrics(const struct scrape *scrape)
{
    char name[NAME_SIZE] = "", next[NAME_SIZE], outer[METRIC_NAME_SIZE], help[HELP_SIZE];
    struct family family = {0};

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];

        if (!(info->scope & (scrape->kind == ROW_GROUP ? IN_GROUP : IN_WORKER)) ||
            info->kind == KIND_PERCENTILE)
            continue;
        name_family(scrape->kind, metric, next);
        if (strcmp(name, next) != 0) {
            memcpy(name, next, sizeof name);
            words_outer_name(metric, outer);
            snprintf(help, sizeof help, "The reports' %s of a %s, %s.", outer,
                     row_word(scrape->kind),
                     info->kind == KIND_MAXIMUM ? "over the last one to two minutes"
                     : is_gauge(metric)         ? "in the last interval"
                                                : "summed");
            family = (struct family){scrape->out, name, is_gauge(metric) ? "gauge" : "counter",
                                     help, false};
        }
        write_metric(scrape, &family, metric);
    }
}

static void write_histogram(const struct scrape *scrape, enum histogram_kind kind)
{
    bool is_slice = kind == HISTOGRAM_SLICE;
    char name[NAME_SIZE], ends[COARSE_BUCKETS][NAME_SIZE];
    struct family family = {
        scrape->out, name, "histogram",
        is_slice ? "The lengths of slices." : "The lengths of waits in a run queue.", false};

    snprintf(name, sizeof name, "%s%s_seconds", scrape->kind == ROW_WORKER ? "worker_" : "",
             is_slice ? "slice_duration" : "queue_wait");
    for (int i = 0; i < COARSE_BUCKETS - 1; i++)
        snprintf(ends[i], NAME_SIZE, ",le=\"%.12g\"", (double)COARSE_END_NS(i) / 1e9);
    snprintf(ends[COARSE_BUCKETS - 1], NAME_SIZE, ",le=\"+Inf\"");

    vec_each (item, &scrape->rows) {
        const struct coarse_histogram *histogram = &item->row->histograms[kind];
        double below = 0;

        if (!counters_show(item->counters, scrape->kind, item->row,
                           is_slice ? METRIC_SLICE_P99 : METRIC_QUEUED_P99))
            continue;
        for (int i = 0; i < COARSE_BUCKETS; i++) {
            below += histogram->weights[i];
            exposition_sample(&family, "_bucket", item->labels, ends[i], round(below));
        }
        exposition_seconds(&family, "_sum", item->labels, "", histogram->sum_ns);
        exposition_sample(&family, "_count", item->labels, "", round(below));
    }
}

static void write_rows(struct scrape *scrape, enum row_kind kind)
{
    scrape->kind = kind;
    vec_each (target, &scrape->targets) {
        vec_each (row, &target->counters->rows[kind])
            *vec_push(&scrape->rows) = (struct labelled_row){
                target->counters, row,
                exposition_add_label(xstrdup(target->labels), row_word(kind), row->label)};
    }
    write_metrics(scrape);
    for (enum histogram_kind which = 0; which < HISTOGRAM_KINDS; which++)
        write_histogram(scrape, which);
    vec_each (item, &scrape->rows)
        free(item->labels);
    scrape->rows.count = 0;
}

static void write_flag(struct family *family, const char *labels, const char *key, const char *word,
                       bool is_set)
{
    char more[NAME_SIZE];

    snprintf(more, sizeof more, ",%s=\"%s\"", key, word);
    exposition_sample(family, "", labels, more, is_set);
}

static void write_estimated(const struct scrape *scrape)
{
    struct family family = {
        scrape->out, "estimated", "gauge",
        "1 if the figure was estimated, or went unmeasured, at some time in the last minute.",
        false};
    char name[METRIC_NAME_SIZE];

    vec_each (target, &scrape->targets) {
        const struct counters *counters = target->counters;
        metric_set known = 0, estimated = 0;

        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            if (counters->known_in[ROW_GROUP][metric] || counters->known_in[ROW_WORKER][metric])
                known |= METRIC_BIT(metric);
            if (counters_hold(counters, counters->estimated_ns[metric]))
                estimated |= METRIC_BIT(metric);
        }
        for (metric_set before = known; words_take_metric(&known, name); before = known)
            write_flag(&family, target->labels, "metric", name, estimated & before & ~known);
        if (counters->gc_known_in)
            write_flag(&family, target->labels, "metric", "gc",
                       counters_hold(counters, counters->gc_estimated_ns));
    }
}

static void write_findings(const struct scrape *scrape)
{
    struct family raised = {scrape->out, "finding", "gauge",
                            "1 for each finding that a report raised in the last minute.", false};
    struct family time = {scrape->out, "finding_seconds_total", "counter",
                          "The length of the intervals that had a finding of this kind.", false};
    char kind_label[NAME_SIZE];

    vec_each (target, &scrape->targets) {
        vec_each (held, &target->counters->findings) {
            AUTO_FREE char *labels = xstrdup(target->labels);

            labels = exposition_add_label(labels, "kind", finding_table[held->kind].name);
            labels = exposition_add_label(labels, "severity", finding_severity(held->is_critical));
            labels = exposition_add_label(labels, "subject_type",
                                          finding_subject_words[held->subject_type]);
            labels = exposition_add_label(labels, "subject", held->subject);
            exposition_sample(&raised, "", labels, "", 1);
        }
    }
    vec_each (target, &scrape->targets) {
        for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
            snprintf(kind_label, sizeof kind_label, ",kind=\"%s\"", finding_table[kind].name);
            exposition_seconds(&time, "", target->labels, kind_label,
                               (double)target->counters->finding_ns[kind]);
        }
    }
}

static void write_sums(const struct scrape *scrape)
{
#define SUM(name, member, help)                                \
    {                                                          \
        name "_total", offsetof(struct counters, member), help \
    }
    static const struct {
        const char *name;
        size_t offset;
        const char *help;
    } sums[] = {
        SUM("observed_seconds", observed_ns, "The time that the counters cover."),
        SUM("probed_seconds", probed_ns, "The part of it in which every probe was on."),
        SUM("overhead_seconds", cost_ns,
            "An estimate of the CPU time that we have cost the target."),
        SUM("samples", samples, "Samples taken."),
        SUM("probe_hits", probe_hits, "Probes hit."),
        SUM("lost_events", lost, "Events that could not be counted."),
        SUM("unlisted_fibers", unlisted_fibers, "Fibers counted in their group alone."),
        SUM("ungrouped_fibers", ungrouped_fibers, "Fibers that have counted under (other)."),
        SUM("gc_cycles", gc.cycles, "Garbage collections."),
        SUM("gc_pauses", gc.pauses, "Times that the collector stopped the world."),
        SUM("gc_pause_seconds", gc.pause_ns, "The time for which it did."),
        SUM("gc_mark_seconds", gc.mark_ns, "The time for which it was marking."),
        SUM("gc_sweep_seconds", gc.sweep_ns, "The time for which it was sweeping."),
    };
#undef SUM

    for (size_t i = 0; i < ARRAY_SIZE(sums); i++) {
        struct family family = {scrape->out, sums[i].name, "counter", sums[i].help, false};
        bool is_gc = text_starts_with(sums[i].name, "gc_");

        vec_each (target, &scrape->targets) {
            int64_t value = *(const int64_t *)((const char *)target->counters + sums[i].offset);

            if (value != UNKNOWN && (!is_gc || counters_show_gc(target->counters)))
                (strstr(sums[i].name, "_seconds") ? exposition_seconds : exposition_sample)(
                    &family, "", target->labels, "", (double)value);
        }
    }
}

static void write_targets(const struct scrape *scrape)
{
    struct family info = {scrape->out, "target_info", "gauge",
                          "1 for each process that is being measured.", false};
    struct family mode = {scrape->out, "mode", "gauge", "1 for how the last interval was measured.",
                          false};
    struct family overhead = {
        scrape->out, "overhead_ratio", "gauge",
        "What the last interval cost the target, as a share of its own CPU time.", false};

    vec_each (target, &scrape->targets) {
        AUTO_FREE char *labels =
            exposition_add_label(xstrdup(target->labels), "runtime", target->runtime);

        labels = exposition_add_label(labels, "runtime_version", target->runtime_version);
        exposition_sample(&info, "", labels, "", 1);
    }
    vec_each (target, &scrape->targets) {
        for (enum effective_mode each = 0; target->counters->intervals && each <= EFFECTIVE_MIXED;
             each++)
            write_flag(&mode, target->labels, "mode", effective_mode_words[each],
                       each == target->counters->quality.effective_mode);
    }
    vec_each (target, &scrape->targets) {
        if (target->counters->intervals && target->counters->quality.overhead_pct >= 0)
            exposition_sample(&overhead, "", target->labels, "",
                              target->counters->quality.overhead_pct / 100);
    }
}

void prometheus_write(FILE *out, const struct prometheus_target *targets, size_t count)
{
    struct scrape scrape = {.out = out, .targets = {targets, count, count}};

    write_targets(&scrape);
    write_rows(&scrape, ROW_GROUP);
    write_rows(&scrape, ROW_WORKER);
    write_estimated(&scrape);
    write_findings(&scrape);
    write_sums(&scrape);
    free(scrape.rows.items);
}
