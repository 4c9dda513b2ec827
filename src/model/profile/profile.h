/*
 * Sampled stacks as plain, symbolised data: nothing here needs the target or its files.
 * Its strings are untrusted. Everything passed in is copied.
 *
 * Memory is bounded, and the total weight is never lost. When the table of samples fills, fiber
 * tags are folded away; when it fills again, workers and labels; after that, a sample with a new
 * stack goes to "(other)" and is counted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/intern.h"
#include "base/memory.h"

#define PROFILE_MAX_SAMPLES 100000   /* distinct ones */
#define PROFILE_MAX_BYTES (64 << 20) /* of names, locations, stacks and labels */
#define PROFILE_MAX_DEPTH 256        /* locations in a stack */
#define PROFILE_MAX_INLINED 32       /* frames in a location */
#define PROFILE_MAX_LABELS 16
#define PROFILE_MAX_CAVEATS 8
#define PROFILE_MAX_NAME 1024 /* bytes; longer strings are cut */

enum profile_kind {
    PROFILE_CPU,
    PROFILE_OFF_CPU,
    PROFILE_PARKED,
    PROFILE_SCOPES,
};

enum profile_detail {
    PROFILE_ALL_TAGS,
    PROFILE_NO_FIBERS,
    PROFILE_GROUPS_ONLY,
};

struct profile_mapping {
    uint64_t start, end, file_offset;
    const char *path;
    const char *build_id; /* in hex; NULL if unknown */
};

struct profile_frame {
    const char *function;
    const char *file; /* NULL if unknown */
    int line;
};

struct profile_location {
    uint64_t address; /* 0 for what is not code, such as a scope */
    uint32_t mapping; /* 0: none */
    bool is_kernel;
    const struct profile_frame *frames; /* the innermost inlined call first; at least one */
    size_t frame_count;
};

struct profile_label {
    const char *key, *value;
};

struct profile_sample {
    const uint32_t *stack; /* locations, the innermost first */
    size_t depth;
    bool is_truncated; /* its outer frames are missing; a "(truncated)" location stands for them */
    uint64_t fiber;    /* 0: none */
    const char *group; /* NULL: on no fiber */
    pid_t worker;      /* 0: none */
    const struct profile_label *labels;
    size_t label_count;
    int64_t count;
    int64_t weight_ns;
};

struct profile_sum {
    int64_t count, weight_ns;
};

struct profile {
    /* The caller sets these. */
    enum profile_kind kind;
    int64_t period_ns; /* the mean time between samples; 0 if they are events, not ticks */
    int64_t start_unix_ns;
    int64_t duration_ns;
    pid_t pid;
    char command[64];
    char runtime[64]; /* its name and version; "" if there is none */
    bool is_estimate;
    int64_t lost_samples; /* taken, but never added */
    size_t max_samples, max_bytes;

    char caveats[PROFILE_MAX_CAVEATS][160];
    size_t caveat_count;

    /* profile_add() keeps these. */
    int64_t total_count, total_ns;
    int64_t truncated_samples;
    int64_t overflowed_samples; /* added without their stack, for lack of room */
    enum profile_detail detail;

    /* Read these through the functions below. */
    struct intern strings, mappings, frame_lists, locations, stacks, label_sets, keys;
    VEC(struct profile_sum) sums;
};

struct profile *profile_new(enum profile_kind kind);
void profile_free(struct profile *profile);

/* Equal mappings get the same number, from 1; 0 if there is no room. Add the executable first. */
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);

/* Equal locations get the same number, from 0. With no room left, it is that of "(other)". */
uint32_t profile_add_location(struct profile *profile, const struct profile_location *location);

void profile_add(struct profile *profile, const struct profile_sample *sample);

/* Forgets the samples so far. Mappings and locations stay. */
void profile_drop_samples(struct profile *profile);

/* A sentence on how it was measured, which every format shows among its notes. */
void profile_add_caveat(struct profile *profile, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Within one profile, equal strings have equal pointers. They last as long as the profile. */
size_t profile_mapping_count(const struct profile *profile);
size_t profile_location_count(const struct profile *profile);
size_t profile_sample_count(const struct profile *profile);
struct profile_mapping profile_mapping(const struct profile *profile, uint32_t id);
struct profile_location profile_location(const struct profile *profile, uint32_t id);
struct profile_sample profile_sample(const struct profile *profile, size_t index);
