#include "model/profile/profile.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define OTHER "(other)"

/* profile_new() adds these first. */
enum {
    LOCATION_OTHER,
    LOCATION_TRUNCATED,
    LOCATION_NO_STACK
};
enum {
    STACK_OTHER
};
enum {
    LABELS_NONE
};

/* Keys are compared as bytes, so they have no padding. */
struct location_key {
    uint64_t address;
    uint32_t mapping, frame_list;
    uint64_t is_kernel;
};

struct sample_key {
    uint64_t fiber;
    const char *group;
    int64_t worker;
    uint32_t stack, label_set;
};

static bool is_full(const struct profile *profile)
{
    return profile->strings.memory_bytes + profile->mappings.memory_bytes +
               profile->frame_lists.memory_bytes + profile->locations.memory_bytes +
               profile->stacks.memory_bytes + profile->label_sets.memory_bytes >=
           profile->max_bytes;
}

static const char *keep_string(struct profile *profile, const char *text, bool has_room)
{
    if (!text)
        return NULL;
    size_t length = strnlen(text, PROFILE_MAX_NAME);
    return intern_bytes(&profile->strings,
                        intern_add_if(&profile->strings, text, length, has_room, 0));
}

struct profile *profile_new(enum profile_kind kind)
{
    static const struct profile_frame markers[] = {
        [LOCATION_OTHER] = {.function = OTHER},
        [LOCATION_TRUNCATED] = {.function = "(truncated)"},
        [LOCATION_NO_STACK] = {.function = "(no stack)"},
    };
    struct profile *profile = xcalloc(1, sizeof *profile);

    profile->kind = kind;
    profile->max_samples = PROFILE_MAX_SAMPLES;
    profile->max_bytes = PROFILE_MAX_BYTES;
    for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
        profile_add_location(profile,
                             &(struct profile_location){.frames = &markers[i], .frame_count = 1});
    intern_add(&profile->stacks, &(uint32_t){LOCATION_OTHER}, sizeof(uint32_t));
    intern_add(&profile->label_sets, NULL, 0);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    intern_clear(&profile->strings);
    intern_clear(&profile->mappings);
    intern_clear(&profile->frame_lists);
    intern_clear(&profile->locations);
    intern_clear(&profile->stacks);
    intern_clear(&profile->label_sets);
    intern_clear(&profile->keys);
    free(profile->sums.items);
    free(profile);
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
    bool has_room = !is_full(profile);
    struct profile_mapping key = *mapping;

    key.path = keep_string(profile, mapping->path, has_room);
    key.build_id = keep_string(profile, mapping->build_id, has_room);
    return intern_add_if(&profile->mappings, &key, sizeof key, has_room, UINT32_MAX) + 1;
}

uint32_t profile_add_location(struct profile *profile, const struct profile_location *location)
{
    bool has_room = !is_full(profile);
    struct profile_frame frames[PROFILE_MAX_INLINED];
    size_t count = MIN(location->frame_count, ARRAY_SIZE(frames));

    if (count == 0)
        return LOCATION_OTHER;
    memset(frames, 0, count * sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        /* A list that is too long loses its middle: the last frame is the real function. */
        const struct profile_frame *frame =
            &location->frames[i + 1 < count ? i : location->frame_count - 1];

        frames[i].function = keep_string(profile, frame->function ?: "(unknown)", has_room);
        frames[i].file = keep_string(profile, frame->file, has_room);
        frames[i].line = frame->line;
    }

    struct location_key key = {
        .address = location->address,
        .mapping = location->mapping <= profile_mapping_count(profile) ? location->mapping : 0,
        .frame_list =
            intern_add_if(&profile->frame_lists, frames, count * sizeof *frames, has_room, 0),
        .is_kernel = location->is_kernel,
    };

    return intern_add_if(&profile->locations, &key, sizeof key, has_room, LOCATION_OTHER);
}

static void add_sum(struct profile *profile, struct sample_key key, struct profile_sum sum)
{
    uint32_t id = intern_add(&profile->keys, &key, sizeof key);
    struct profile_sum *total = vec_at(&profile->sums, id);

    total->count += sum.count;
    total->weight_ns += sum.weight_ns;
}

static void drop_tags(struct sample_key *key, enum profile_detail detail)
{
    if (detail >= PROFILE_NO_FIBERS)
        key->fiber = 0;
    if (detail >= PROFILE_GROUPS_ONLY) {
        key->worker = 0;
        key->label_set = LABELS_NONE;
    }
}

/* Folds old samples too: a tag that only early samples had would give wrong sums by tag. */
static void fold_tags(struct profile *profile)
{
    struct intern keys = profile->keys;
    AUTO_FREE struct profile_sum *sums = profile->sums.items;

    profile->detail++;
    profile->keys = (struct intern){0};
    profile->sums.items = NULL;
    profile->sums.count = profile->sums.capacity = 0;
    for (size_t i = 0; i < intern_count(&keys); i++) {
        struct sample_key key = *(const struct sample_key *)intern_bytes(&keys, i);

        drop_tags(&key, profile->detail);
        add_sum(profile, key, sums[i]);
    }
    intern_clear(&keys);
}

static uint32_t keep_stack(struct profile *profile, const struct profile_sample *sample,
                           bool has_room)
{
    uint32_t stack[PROFILE_MAX_DEPTH + 1];
    size_t depth = MIN(sample->depth, PROFILE_MAX_DEPTH);

    for (size_t i = 0; i < depth; i++) {
        bool exists = sample->stack[i] < profile_location_count(profile);
        stack[i] = exists ? sample->stack[i] : LOCATION_OTHER;
    }
    if (depth == 0) {
        stack[depth++] = LOCATION_NO_STACK;
    } else if (sample->is_truncated || depth < sample->depth) {
        stack[depth++] = LOCATION_TRUNCATED;
        profile->truncated_samples += sample->count;
    }
    return intern_add_if(&profile->stacks, stack, depth * sizeof *stack, has_room, STACK_OTHER);
}

static uint32_t keep_labels(struct profile *profile, const struct profile_sample *sample)
{
    struct profile_label labels[PROFILE_MAX_LABELS];
    size_t count = MIN(sample->label_count, ARRAY_SIZE(labels));

    if (count == 0 || profile->detail == PROFILE_GROUPS_ONLY)
        return LABELS_NONE;
    for (size_t i = 0; i < count; i++) {
        labels[i].key = keep_string(profile, sample->labels[i].key ?: "", true);
        labels[i].value = keep_string(profile, sample->labels[i].value ?: "", true);
    }
    return intern_add(&profile->label_sets, labels, count * sizeof *labels);
}

void profile_add(struct profile *profile, const struct profile_sample *sample)
{
    bool has_room = !is_full(profile);

    while (profile->detail < PROFILE_GROUPS_ONLY &&
           (!has_room || profile->sums.count >= profile->max_samples))
        fold_tags(profile);
    has_room = has_room && profile->sums.count < profile->max_samples;

    /* The margin lets groups keep their own time after their new stacks find no room. */
    bool has_margin = profile->sums.count < profile->max_samples + profile->max_samples / 8;
    struct sample_key key = {
        .fiber = sample->fiber,
        .group = keep_string(profile, sample->group, has_margin && !is_full(profile)),
        .worker = sample->worker,
        .stack = keep_stack(profile, sample, has_room),
        .label_set = keep_labels(profile, sample),
    };
    uint32_t id;

    drop_tags(&key, profile->detail);
    if (!has_room && !intern_find(&profile->keys, &key, sizeof key, &id)) {
        key.stack = STACK_OTHER;
        if (!has_margin && !intern_find(&profile->keys, &key, sizeof key, &id))
            key.group = keep_string(profile, OTHER, false);
    }
    if (key.stack == STACK_OTHER)
        profile->overflowed_samples += sample->count;
    add_sum(profile, key, (struct profile_sum){sample->count, sample->weight_ns});
    profile->total_count += sample->count;
    profile->total_ns += sample->weight_ns;
}

void profile_drop_samples(struct profile *profile)
{
    intern_clear(&profile->keys);
    profile->sums.count = 0;
    profile->total_count = profile->total_ns = 0;
    profile->truncated_samples = profile->overflowed_samples = 0;
    profile->detail = PROFILE_ALL_TAGS;
}

size_t profile_mapping_count(const struct profile *profile)
{
    return intern_count(&profile->mappings);
}

size_t profile_location_count(const struct profile *profile)
{
    return intern_count(&profile->locations);
}

size_t profile_sample_count(const struct profile *profile)
{
    return profile->sums.count;
}

struct profile_mapping profile_mapping(const struct profile *profile, uint32_t id)
{
    return *(const struct profile_mapping *)intern_bytes(&profile->mappings, id - 1);
}

struct profile_location profile_location(const struct profile *profile, uint32_t id)
{
    const struct location_key *key = intern_bytes(&profile->locations, id);

    return (struct profile_location){
        .address = key->address,
        .mapping = key->mapping,
        .is_kernel = key->is_kernel,
        .frames = intern_bytes(&profile->frame_lists, key->frame_list),
        .frame_count =
            intern_size(&profile->frame_lists, key->frame_list) / sizeof(struct profile_frame),
    };
}

struct profile_sample profile_sample(const struct profile *profile, size_t index)
{
    const struct sample_key *key = intern_bytes(&profile->keys, index);
    const uint32_t *stack = intern_bytes(&profile->stacks, key->stack);
    size_t depth = intern_size(&profile->stacks, key->stack) / sizeof *stack;

    return (struct profile_sample){
        .stack = stack,
        .depth = depth,
        .is_truncated = stack[depth - 1] == LOCATION_TRUNCATED,
        .fiber = key->fiber,
        .group = key->group,
        .worker = (pid_t)key->worker,
        .labels = intern_bytes(&profile->label_sets, key->label_set),
        .label_count =
            intern_size(&profile->label_sets, key->label_set) / sizeof(struct profile_label),
        .count = profile->sums.items[index].count,
        .weight_ns = profile->sums.items[index].weight_ns,
    };
}

void profile_add_caveat(struct profile *profile, const char *format, ...)
{
    va_list args;

    if (profile->caveat_count == PROFILE_MAX_CAVEATS)
        return;
    va_start(args, format);
    vsnprintf(profile->caveats[profile->caveat_count++], sizeof profile->caveats[0], format, args);
    va_end(args);
}
