#include "output/report_json.h"

#include <inttypes.h>
#include <json.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "output/finding_words.h"
#include "output/words.h"

#define SCHEMA_VERSION 1

/* To json-c, a failed allocation and null are the same pointer: the one must not pass for the
 * other. */
static void require(bool allocated)
{
    if (!allocated) {
        notice("out of memory");
        exit(STATUS_FAILED);
    }
}

static json_object *made(json_object *value)
{
    require(value != NULL);
    return value;
}

static void add(json_object *object, const char *key, json_object *value)
{
    require(json_object_object_add(object, key, value) == 0);
}

static json_object *integer(int64_t value)
{
    return value < 0 ? NULL : made(json_object_new_int64(value));
}

static json_object *real(double value)
{
    char text[32];

    if (!isfinite(value) || value < 0)
        return NULL;
    snprintf(text, sizeof text, "%.4g", value);
    return made(json_object_new_double_s(value, text));
}

static json_object *string(const char *bytes)
{
    if (!bytes)
        return NULL;

    char *valid = text_valid_utf8(bytes);
    json_object *value = made(json_object_new_string(valid));
    free(valid);
    return value;
}

static json_object *metric_names(metric_set set)
{
    json_object *names = made(json_object_new_array());
    char name[METRIC_NAME_SIZE];

    while (words_take_metric(&set, name))
        require(json_object_array_add(names, string(name)) == 0);
    return names;
}

/* The object that holds the metrics named `outer.*`, or null if none of them is known. */
static json_object *nested_metrics(const struct row *row, const char *outer)
{
    json_object *object = made(json_object_new_object());
    size_t length = strlen(outer);
    bool any_known = false;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = metric_table[metric].name;

        if (strncmp(name, outer, length) == 0 && name[length] == '.') {
            add(object, name + length + 1, integer(row->values[metric]));
            any_known |= row->values[metric] >= 0;
        }
    }
    if (any_known)
        return object;
    json_object_put(object);
    return NULL;
}

static json_object *with_metrics(json_object *object, const struct row *row,
                                 enum metric_scope scope)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];
        char outer[METRIC_NAME_SIZE];

        if (!(info->scope & scope))
            continue;
        if (!strchr(info->name, '.')) {
            add(object, info->name, integer(row->values[metric]));
            continue;
        }
        words_outer_name(metric, outer);
        if (!json_object_object_get_ex(object, outer, NULL))
            add(object, outer, nested_metrics(row, outer));
    }
    return object;
}

static json_object *row_object(const struct row *row, enum metric_scope scope)
{
    json_object *object = made(json_object_new_object());
    char id[24];

    if (scope == IN_FIBER) {
        snprintf(id, sizeof id, "%" PRIu64, row->id);
        add(object, "id", string(id));
    } else if (scope == IN_WORKER) {
        add(object, "tid", integer((int64_t)row->id));
    }
    add(object, "name", string(row->name));
    if (scope == IN_FIBER)
        add(object, "state", string(words_fiber_state(row->state)));
    return with_metrics(object, row, scope);
}

static json_object *quality_object(const struct quality *quality)
{
    json_object *object = made(json_object_new_object());

    add(object, "mode", string(words_mode(quality->mode)));
    add(object, "effective_mode", string(words_effective_mode(quality->effective_mode)));
    add(object, "probed_fraction", real(quality->probed_fraction));
    add(object, "sample_hz", integer(quality->sample_hz));
    add(object, "samples", integer(quality->samples));
    add(object, "probe_hits", integer(quality->probe_hits));
    add(object, "overhead_pct", real(quality->overhead_pct));
    add(object, "lost", integer(quality->lost));
    add(object, "unlisted_fibers", integer(quality->unlisted_fibers));
    add(object, "ungrouped_fibers", integer(quality->ungrouped_fibers));
    add(object, "estimated", metric_names(quality->estimated));
    add(object, "rough", metric_names(quality->rough));
    return object;
}

static json_object *gc_object(const struct gc_figures *gc)
{
    if (!gc_is_known(gc))
        return NULL;

    json_object *object = made(json_object_new_object());
    add(object, "cycles", integer(gc->cycles));
    add(object, "pauses", integer(gc->pauses));
    add(object, "pause_ns", integer(gc->pause_ns));
    add(object, "pause_max_ns", integer(gc->pause_max_ns));
    add(object, "mark_ns", integer(gc->mark_ns));
    add(object, "sweep_ns", integer(gc->sweep_ns));
    add(object, "estimated", made(json_object_new_boolean(gc->is_estimated)));
    return object;
}

/* Writes and frees a value. json-c leaves C1 controls and direction marks as they are, and a
 * terminal would obey them. They occur only within strings, where an escape means the same. */
static void write_value(FILE *out, json_object *value)
{
    const char *text = json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
    const char *unwritten = text;

    require(text != NULL);
    while (*text) {
        uint32_t code;
        size_t length = text_decode(text, &code);

        if (text_steers_terminal(code)) {
            fprintf(out, "%.*s\\u%04x", (int)(text - unwritten), unwritten, code);
            unwritten = text + length;
        }
        text += length;
    }
    fputs(unwritten, out);
    json_object_put(value);
}

static void write_member(FILE *out, const char *key, json_object *value)
{
    fprintf(out, ",\"%s\":", key);
    write_value(out, value);
}

/* A row at a time: as one tree, a report with every fiber would take kilobytes for each. */
static void write_rows(FILE *out, const char *key, const struct rows *rows, enum metric_scope scope)
{
    fprintf(out, ",\"%s_total\":%zu,\"%s\":[", key, rows->total, key);
    for (size_t i = 0; i < rows->shown.count; i++) {
        if (i > 0)
            fputc(',', out);
        write_value(out, row_object(&rows->shown.items[i], scope));
    }
    fputc(']', out);
}

static json_object *evidence_object(const struct finding *finding)
{
    json_object *object = made(json_object_new_object());

    for (const struct evidence *item = finding->evidence; item->name; item++) {
        bool is_whole =
            item->value >= 1000 || item->value == floor(item->value) || strstr(item->name, "_ns");

        add(object, item->name, is_whole ? integer(llround(item->value)) : real(item->value));
    }
    return object;
}

static json_object *culprits_array(const struct finding *finding)
{
    static const char *const roles[] = {
        [RIVAL_OTHER] = "other",
        [RIVAL_TARGET] = "target",
        [RIVAL_FIBERPROF] = "fiberprof",
    };
    json_object *array = made(json_object_new_array());

    for (size_t i = 0; i < finding->culprit_count; i++) {
        const struct rival *rival = &finding->culprits[i];
        json_object *object = made(json_object_new_object());

        add(object, "pid", integer(rival->pid ? rival->pid : UNKNOWN));
        add(object, "command", string(rival->name));
        add(object, "role", string(roles[rival->kind]));
        add(object, "taken_ns", integer(rival->taken_ns));
        require(json_object_array_add(array, object) == 0);
    }
    return array;
}

static json_object *findings_array(const struct snapshot *snapshot)
{
    json_object *array = made(json_object_new_array());

    vec_each (finding, &snapshot->findings) {
        json_object *object = made(json_object_new_object());
        char *message = finding_message(finding);

        add(object, "kind", string(finding_table[finding->kind].name));
        add(object, "severity", string(finding_severity(finding)));
        add(object, "subject_type", string(finding_subject_type(finding)));
        add(object, "subject", string(finding->subject));
        if (finding->subject_type == SUBJECT_WORKER)
            add(object, "tid", integer((int64_t)finding->tid));
        add(object, "location", string(finding->location));
        add(object, "estimated", made(json_object_new_boolean(finding->is_estimate)));
        add(object, "evidence", evidence_object(finding));
        if (finding->kind == FINDING_CPU_CONTENTION)
            add(object, "processes", culprits_array(finding));
        add(object, "message", string(message));
        add(object, "advice", string(finding->advice));
        require(json_object_array_add(array, object) == 0);
        free(message);
    }
    return array;
}

void report_json_write(FILE *out, const struct snapshot *snapshot)
{
    char start[TIMESTAMP_SIZE];

    words_timestamp(snapshot->start_unix_ns, start);
    fprintf(out, "{\"schema\":%d", SCHEMA_VERSION);
    write_member(out, "type", string(words_type(snapshot)));
    write_member(out, "pid", integer(snapshot->pid));
    write_member(out, "command", string(snapshot->command));
    write_member(out, "runtime", string(snapshot->runtime));
    write_member(out, "runtime_version", string(snapshot->runtime_version));
    write_member(out, "start", string(start));
    write_member(out, "duration_ns", integer(snapshot->duration_ns));
    write_member(out, "quality", quality_object(&snapshot->quality));
    write_member(out, "totals",
                 with_metrics(made(json_object_new_object()), &snapshot->totals, IN_GROUP));
    write_member(out, "gc", gc_object(&snapshot->gc));
    write_rows(out, "groups", &snapshot->groups, IN_GROUP);
    write_rows(out, "fibers", &snapshot->fibers, IN_FIBER);
    write_rows(out, "workers", &snapshot->workers, IN_WORKER);
    write_member(out, "findings", findings_array(snapshot));
    fputs("}\n", out);
}
