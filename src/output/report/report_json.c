#include "output/report/report_json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "output/json_text.h"
#include "output/report/finding_words.h"
#include "output/words.h"

static void write_real(FILE *out, char before, const char *key, double value)
{
    json_text_key(out, before, key);
    if (isfinite(value) && value >= 0)
        fprintf(out, "%.4g", value);
    else
        fputs("null", out);
}

static void write_metric_names(FILE *out, const char *key, metric_set set)
{
    char name[METRIC_NAME_SIZE];

    fprintf(out, ",\"%s\":[", key);
    for (const char *separator = ""; words_take_metric(&set, name); separator = ",")
        fprintf(out, "%s\"%s\"", separator, name);
    fputc(']', out);
}

static void write_unjudged(FILE *out, const struct quality *quality)
{
    const char *separator = "";

    fputs(",\"unjudged\":[", out);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (quality->unjudged[kind] == JUDGED)
            continue;
        fprintf(out, "%s\"%s\"", separator, finding_table[kind].name);
        separator = ",";
    }
    fputc(']', out);
}

static void write_quality(FILE *out, const struct quality *quality)
{
    json_text_key(out, ',', "quality");
    json_text_string(out, '{', "mode", mode_words[quality->mode]);
    json_text_string(out, ',', "effective_mode", effective_mode_words[quality->effective_mode]);
    write_real(out, ',', "probed_fraction", quality->probed_fraction);
    json_text_integer(out, ',', "sample_hz", quality->sample_hz);
    json_text_integer(out, ',', "samples", quality->samples);
    json_text_integer(out, ',', "probe_hits", quality->probe_hits);
    write_real(out, ',', "overhead_pct", quality->overhead_pct);
    json_text_integer(out, ',', "overhead_ns", quality->overhead_ns);
    json_text_integer(out, ',', "target_cpu_ns", quality->target_cpu_ns);
    json_text_integer(out, ',', "own_cpu_ns", quality->own_cpu_ns);
    json_text_integer(out, ',', "lost", quality->lost);
    json_text_integer(out, ',', "clamps", quality->clamps);
    json_text_integer(out, ',', "clamped_ns", quality->clamped_ns);
    json_text_integer(out, ',', "unlisted_fibers", quality->unlisted_fibers);
    json_text_integer(out, ',', "unlisted_workers", quality->unlisted_workers);
    json_text_integer(out, ',', "ungrouped_fibers", quality->ungrouped_fibers);
    write_metric_names(out, "estimated", quality->estimated);
    write_metric_names(out, "rough", quality->rough);
    write_unjudged(out, quality);
    fputc('}', out);
}

static void write_gc(FILE *out, const struct gc_figures *gc)
{
    json_text_key(out, ',', "gc");
    if (!gc_is_known(gc)) {
        fputs("null", out);
        return;
    }
    json_text_integer(out, '{', "cycles", gc->cycles);
    json_text_integer(out, ',', "pauses", gc->pauses);
    json_text_integer(out, ',', "pause_ns", gc->pause_ns);
    json_text_integer(out, ',', "pause_max_ns", gc->pause_max_ns);
    json_text_integer(out, ',', "mark_ns", gc->mark_ns);
    json_text_integer(out, ',', "sweep_ns", gc->sweep_ns);
    json_text_bool(out, ',', "estimated", gc->is_estimated);
    fputs(",\"bounds\":{", out);
    if (gc->longest_low_ns < gc->longest_high_ns)
        fprintf(out, "\"pause_max_ns\":[%" PRId64 ",%" PRId64 "]", gc->longest_low_ns,
                gc->longest_high_ns);
    fputs("}}", out);
}

/* The metrics from `first` on whose names share its first `length` bytes and a dot: an object, or
 * null if none is known. Returns the last of them. */
static enum metric write_nested(FILE *out, const struct row *row, enum metric first, size_t length)
{
    const char *outer = metric_table[first].name;
    enum metric end = first;
    bool any_known = false;

    while (end < METRIC_COUNT && strncmp(metric_table[end].name, outer, length + 1) == 0)
        any_known |= row->values[end++] >= 0;
    for (enum metric metric = first; any_known && metric < end; metric++)
        json_text_integer(out, metric == first ? '{' : ',', metric_table[metric].name + length + 1,
                          row->values[metric]);
    fputs_unlocked(any_known ? "}" : "null", out);
    return end - 1;
}

static void write_bounds(FILE *out, const struct row *row)
{
    const char *separator = "";

    fputs_unlocked(",\"bounds\":{", out);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!row->bounds[metric].high)
            continue;
        fprintf(out, "%s\"%s\":[%" PRId64 ",%" PRId64 "]", separator, metric_table[metric].name,
                row->bounds[metric].low, row->bounds[metric].high);
        separator = ",";
    }
    putc_unlocked('}', out);
}

/* Ends the object. */
static void write_metrics(FILE *out, char before, const struct row *row, enum metric_scope scope)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = metric_table[metric].name, *dot = strchr(name, '.');
        char outer[METRIC_NAME_SIZE];

        if (!(metric_table[metric].scope & scope))
            continue;
        if (dot) {
            words_outer_name(metric, outer);
            json_text_key(out, before, outer);
            metric = write_nested(out, row, metric, dot - name);
        } else {
            json_text_integer(out, before, name, row->values[metric]);
        }
        before = ',';
    }
    write_bounds(out, row);
    putc_unlocked('}', out);
}

static void write_row(FILE *out, const struct row *row, enum metric_scope scope)
{
    if (scope == IN_FIBER)
        fprintf(out, "{\"id\":\"%" PRIu64 "\"", row->id);
    else if (scope == IN_WORKER)
        json_text_integer(out, '{', "tid", (int64_t)row->id);
    json_text_string(out, scope == IN_GROUP ? '{' : ',', "name", row->name);
    if (scope == IN_FIBER)
        json_text_string(out, ',', "state", fiber_state_words[row->state]);
    write_metrics(out, ',', row, scope);
}

static void write_rows(FILE *out, const char *key, const struct rows *rows, enum metric_scope scope)
{
    fprintf(out, ",\"%s_total\":%zu,\"%s\":[", key, rows->total, key);
    for (size_t i = 0; i < rows->shown.count; i++) {
        if (i > 0)
            fputc(',', out);
        write_row(out, &rows->shown.items[i], scope);
    }
    fputc(']', out);
}

static void write_evidence(FILE *out, const struct finding *finding)
{
    json_text_key(out, ',', "evidence");
    for (const struct evidence *item = finding->evidence; item->name; item++) {
        char before = item == finding->evidence ? '{' : ',';

        if (item->value >= 1000 || item->value == floor(item->value) || strstr(item->name, "_ns"))
            json_text_integer(out, before, item->name, llround(item->value));
        else
            write_real(out, before, item->name, item->value);
    }
    fputs(finding->evidence[0].name ? "}" : "{}", out);
}

static void write_culprits(FILE *out, const struct finding *finding)
{
    static const char *const roles[] = {
        [COMPETITOR_OTHER] = "other",
        [COMPETITOR_TARGET] = "target",
        [COMPETITOR_FIBERPROF] = "fiberprof",
    };

    fputs(",\"processes\":[", out);
    for (size_t i = 0; i < finding->culprit_count; i++) {
        const struct competitor *competitor = &finding->culprits[i];

        fputs(i ? "," : "", out);
        json_text_integer(out, '{', "pid", competitor->pid ?: UNKNOWN);
        json_text_string(out, ',', "command", competitor->name);
        json_text_string(out, ',', "role", roles[competitor->kind]);
        json_text_integer(out, ',', "taken_ns", competitor->taken_ns);
        fputc('}', out);
    }
    fputc(']', out);
}

static void write_finding(FILE *out, const struct finding *finding)
{
    AUTO_FREE char *message = finding_message(finding);

    json_text_string(out, '{', "kind", finding_table[finding->kind].name);
    json_text_string(out, ',', "severity", finding_severity(finding->is_critical));
    json_text_string(out, ',', "subject_type", finding_subject_words[finding->subject_type]);
    json_text_string(out, ',', "subject", finding->subject);
    if (finding->subject_type == SUBJECT_WORKER)
        json_text_integer(out, ',', "tid", (int64_t)finding->tid);
    json_text_string(out, ',', "location", finding->location);
    json_text_bool(out, ',', "estimated", finding->is_estimate);
    write_evidence(out, finding);
    if (finding->kind == FINDING_CPU_CONTENTION)
        write_culprits(out, finding);
    json_text_string(out, ',', "message", message);
    json_text_string(out, ',', "advice", finding->advice);
    fputc('}', out);
}

void report_json_write(FILE *out, const struct snapshot *snapshot)
{
    json_text_header(out, words_type(snapshot));
    json_text_integer(out, ',', "pid", snapshot->pid);
    json_text_string(out, ',', "command", snapshot->command);
    json_text_string(out, ',', "runtime", snapshot->runtime);
    json_text_string(out, ',', "runtime_version", snapshot->runtime_version);
    json_text_string(out, ',', "start", words_timestamp(snapshot->start_unix_ns).text);
    json_text_integer(out, ',', "duration_ns", snapshot->duration_ns);
    write_quality(out, &snapshot->quality);
    json_text_key(out, ',', "totals");
    write_metrics(out, '{', &snapshot->totals, IN_GROUP);
    write_gc(out, &snapshot->gc);
    write_rows(out, "groups", &snapshot->groups, IN_GROUP);
    write_rows(out, "fibers", &snapshot->fibers, IN_FIBER);
    write_rows(out, "workers", &snapshot->workers, IN_WORKER);
    fputs(",\"findings\":[", out);
    vec_each (finding, &snapshot->findings) {
        fputs(finding == snapshot->findings.items ? "" : ",", out);
        write_finding(out, finding);
    }
    fputs("]}\n", out);
}
