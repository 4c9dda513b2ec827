#include "trace/to_profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define IDS_MAX 1000000 /* of mappings, and of symbols */
#define NEVER (-1)

/* From a trace's ids to the profile's. */
struct id_map {
    struct intern ids;
    VEC(uint32_t) values;
};

struct to_profile {
    struct profile *profile;
    struct id_map mappings, locations;
    /* The inlined calls of the symbol whose lines are being read. */
    uint64_t symbol_id;
    size_t frame_count;
    struct profile_frame frames[PROFILE_MAX_INLINED];
    int64_t trace_start_unix_ns, last_ns;
    int64_t first_sampling_ns, sampling_since_ns; /* or NEVER */
    int64_t period_ns;                            /* in force; NEVER if unknown */
    bool has_many_periods;
};

static void id_map_set(struct id_map *map, uint64_t id, uint32_t value)
{
    uint32_t index = intern_add_if(&map->ids, &id, sizeof id, map->values.count < IDS_MAX, IDS_MAX);

    if (index < IDS_MAX)
        *vec_at(&map->values, index) = value;
}

static bool id_map_get(const struct id_map *map, uint64_t id, uint32_t *value)
{
    uint32_t index;

    if (!intern_find(&map->ids, &id, sizeof id, &index))
        return false;
    *value = map->values.items[index];
    return true;
}

static void id_map_release(struct id_map *map)
{
    intern_clear(&map->ids);
    free(map->values.items);
}

struct to_profile *to_profile_new(void)
{
    struct to_profile *gatherer = xcalloc(1, sizeof *gatherer);

    gatherer->profile = profile_new(PROFILE_CPU);
    gatherer->first_sampling_ns = gatherer->sampling_since_ns = gatherer->period_ns = NEVER;
    snprintf(gatherer->profile->command, sizeof gatherer->profile->command, "(unknown)");
    return gatherer;
}

/* 0 if it is no time that 64 bits can hold with room to spare. */
static int64_t parse_utc(const char *text)
{
    struct tm utc = {0};
    const char *at = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &utc) : NULL;
    int64_t seconds = at ? timegm(&utc) : 0;

    if (seconds <= 0 || seconds > INT64_MAX / 2 / NS_PER_S - 1)
        return 0;

    int64_t ns = seconds * NS_PER_S;
    at += *at == '.';
    for (int64_t unit = NS_PER_S / 10; unit && *at >= '0' && *at <= '9'; unit /= 10)
        ns += (*at++ - '0') * unit;
    return ns;
}

static void on_start(struct to_profile *gatherer, const struct trace_event *event)
{
    struct profile *profile = gatherer->profile;
    const char *version = trace_event_text(event, "runtime_version");

    profile->pid = (pid_t)trace_event_number(event, "pid", 0);
    snprintf(profile->command, sizeof profile->command, "%s",
             trace_event_text(event, "command") ?: "(unknown)");
    snprintf(profile->runtime, sizeof profile->runtime, "%s%s%s",
             trace_event_text(event, "runtime") ?: "", version ? " " : "", version ?: "");
    gatherer->trace_start_unix_ns = parse_utc(trace_event_text(event, "start"));
}

static void add_capped(int64_t *sum, int64_t amount)
{
    if (amount > 0 && __builtin_add_overflow(*sum, amount, sum))
        *sum = INT64_MAX;
}

static void start_sampling(struct to_profile *gatherer, int64_t t_ns)
{
    if (gatherer->first_sampling_ns == NEVER)
        gatherer->first_sampling_ns = t_ns;
    if (gatherer->sampling_since_ns == NEVER)
        gatherer->sampling_since_ns = t_ns;
}

static void stop_sampling(struct to_profile *gatherer, int64_t t_ns)
{
    if (gatherer->sampling_since_ns != NEVER)
        add_capped(&gatherer->profile->duration_ns, t_ns - gatherer->sampling_since_ns);
    gatherer->sampling_since_ns = NEVER;
}

static void on_cpu_start(struct to_profile *gatherer, const struct trace_event *event)
{
    int64_t period_ns = trace_event_amount(event, "period");

    gatherer->has_many_periods |= gatherer->period_ns > 0 && gatherer->period_ns != period_ns;
    gatherer->period_ns = period_ns;
    start_sampling(gatherer, event->t_ns);
}

static void on_mapping(struct to_profile *gatherer, const struct trace_event *event)
{
    struct profile_mapping mapping = {
        .start = trace_event_number(event, "start", 0),
        .end = trace_event_number(event, "end", 0),
        .file_offset = trace_event_number(event, "offset", 0),
        .path = trace_event_text(event, "path") ?: "",
        .build_id = trace_event_text(event, "build_id"),
    };

    id_map_set(&gatherer->mappings, trace_event_number(event, "id", 0),
               profile_add_mapping(gatherer->profile, &mapping));
}

static void drop_frames(struct to_profile *gatherer, size_t keep)
{
    while (gatherer->frame_count > keep) {
        struct profile_frame *frame = &gatherer->frames[--gatherer->frame_count];

        free((char *)frame->function);
        free((char *)frame->file);
    }
}

static void on_symbol(struct to_profile *gatherer, const struct trace_event *event)
{
    uint64_t id = trace_event_number(event, "id", 0);
    const char *file = trace_event_text(event, "file");

    drop_frames(gatherer, id == gatherer->symbol_id ? PROFILE_MAX_INLINED - 1 : 0);
    gatherer->symbol_id = id;
    gatherer->frames[gatherer->frame_count++] = (struct profile_frame){
        .function = xstrdup(trace_event_text(event, "function") ?: "(unknown)"),
        .file = file ? xstrdup(file) : NULL,
        .line = (int)MIN(trace_event_number(event, "line", 0), INT32_MAX),
    };
    if (trace_event_number(event, "inlined", 0))
        return;

    struct profile_location location = {
        .address = trace_event_number(event, "address", 0),
        .is_kernel = trace_event_number(event, "kernel", 0),
        .frames = gatherer->frames,
        .frame_count = gatherer->frame_count,
    };
    id_map_get(&gatherer->mappings, trace_event_number(event, "mapping", 0), &location.mapping);
    id_map_set(&gatherer->locations, id, profile_add_location(gatherer->profile, &location));
    drop_frames(gatherer, 0);
}

/* A symbol's line may have been filtered out. The sample's time still counts. */
static uint32_t location_of(struct to_profile *gatherer, uint64_t id)
{
    static const struct profile_frame unknown = {.function = "(unknown)"};
    uint32_t location;

    if (id_map_get(&gatherer->locations, id, &location))
        return location;
    return profile_add_location(gatherer->profile,
                                &(struct profile_location){.frames = &unknown, .frame_count = 1});
}

static size_t read_labels(const struct trace_event *event, struct profile_label *labels)
{
    size_t count = 0;

    for (size_t i = 1; i < event->field_count && count < PROFILE_MAX_LABELS; i++) {
        const struct trace_field *label = &event->fields[i - 1], *value = &event->fields[i];

        if (strcmp(label->key, "label") == 0 && strcmp(value->key, "value") == 0)
            labels[count++] = (struct profile_label){label->value, value->value};
    }
    return count;
}

static void on_sample(struct to_profile *gatherer, const struct trace_event *event)
{
    struct profile *profile = gatherer->profile;
    uint32_t stack[PROFILE_MAX_DEPTH + 1];
    struct profile_label labels[PROFILE_MAX_LABELS];
    struct profile_sample sample = {
        .stack = stack,
        .is_truncated = trace_event_number(event, "truncated", 0),
        .fiber = trace_event_number(event, "fiber", 0),
        .group = trace_event_text(event, "name"),
        .worker = (pid_t)trace_event_number(event, "thread", 0),
        .labels = labels,
        .label_count = read_labels(event, labels),
        .count = trace_event_text(event, "count") ? trace_event_amount(event, "count") : 1,
        .weight_ns = trace_event_amount(event, "weight"),
    };
    uint64_t id;

    if (gatherer->first_sampling_ns == NEVER)
        start_sampling(gatherer, event->t_ns);
    if (!trace_event_text(event, "weight") &&
        __builtin_mul_overflow(gatherer->period_ns, sample.count, &sample.weight_ns))
        sample.weight_ns = -1;
    if (sample.count < 0 || sample.count > INT64_MAX - profile->total_count ||
        sample.weight_ns < 0 || sample.weight_ns > INT64_MAX - profile->total_ns) {
        add_capped(&profile->lost_samples, 1);
        return;
    }
    for (const char *at = trace_event_text(event, "stack");
         at && sample.depth < ARRAY_SIZE(stack) && (at = trace_parse_number(at, &id));
         at += *at == ',')
        stack[sample.depth++] = location_of(gatherer, id);
    profile_add(profile, &sample);
}

void to_profile_add(struct to_profile *gatherer, const struct trace_event *event)
{
    gatherer->last_ns = MAX(gatherer->last_ns, event->t_ns);
    if (event->op == TRACE_START)
        on_start(gatherer, event);
    else if (event->op == TRACE_LOST)
        add_capped(&gatherer->profile->lost_samples, trace_event_amount(event, "samples"));
    else if (event->op == TRACE_CPU_START)
        on_cpu_start(gatherer, event);
    else if (event->op == TRACE_CPU_STOP)
        stop_sampling(gatherer, event->t_ns);
    else if (event->op == TRACE_MAPPING)
        on_mapping(gatherer, event);
    else if (event->op == TRACE_SYMBOL)
        on_symbol(gatherer, event);
    else if (event->op == TRACE_SAMPLE)
        on_sample(gatherer, event);
}

struct profile *to_profile_finish(struct to_profile *gatherer)
{
    struct profile *profile = gatherer->profile;

    stop_sampling(gatherer, gatherer->last_ns);
    profile->is_estimate = true;
    profile->period_ns = gatherer->period_ns;
    if (gatherer->period_ns == NEVER || gatherer->has_many_periods)
        profile->period_ns = profile->total_count ? profile->total_ns / profile->total_count : 0;
    if (gatherer->trace_start_unix_ns)
        profile->start_unix_ns = gatherer->trace_start_unix_ns + gatherer->first_sampling_ns;
    if (gatherer->first_sampling_ns == NEVER) {
        profile_free(profile);
        profile = NULL;
    }
    drop_frames(gatherer, 0);
    id_map_release(&gatherer->mappings);
    id_map_release(&gatherer->locations);
    free(gatherer);
    return profile;
}
