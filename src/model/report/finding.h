/* One thing that is wrong with a target's scheduling, and the thresholds that decide it. */
#pragma once

#include "model/report/finding_inputs.h"

enum threshold_unit {
    THRESHOLD_TIME,  /* nanoseconds */
    THRESHOLD_SHARE, /* 1 is all */
    THRESHOLD_RATE,  /* a second */
    THRESHOLD_COUNT,
};

struct finding_info {
    const char *name;
    enum threshold_unit unit;
    double threshold;
};

extern const struct finding_info finding_table[FINDING_KINDS];

/* What the user asked for; 0 leaves the default. */
struct thresholds {
    double values[FINDING_KINDS];
};

/* `advice` may be NULL. */
double finding_threshold(const struct thresholds *given, const struct advice *advice,
                         enum finding_kind kind);

/* Why the absence of a finding proves nothing. */
enum unjudged {
    JUDGED,
    UNJUDGED_RUNTIME, /* the runtime does not show what the rule needs */
    UNJUDGED_MODE,    /* the probes that would show it were off */
    UNJUDGED_BRIEF,   /* the period is too short */
    UNJUDGED_SLOWED,  /* it would be raised, but the agent's recompilation may be the cause */
    UNJUDGED_IDLE,    /* no fiber ran or waited for a worker */
};

enum subject_type {
    SUBJECT_GROUP,
    SUBJECT_WORKER,
    SUBJECT_PROCESS,
};

#define EVIDENCE_MAX 10
#define CULPRITS_MAX 5

/* Its strings are untrusted, and last as long as its snapshot. */
struct finding {
    enum finding_kind kind;
    bool is_critical, is_estimate;
    double excess; /* how many times its threshold it is */
    enum subject_type subject_type;
    const char *subject, *location; /* NULL if there is none */
    uint64_t tid;                   /* of a worker */
    struct evidence {
        const char *name; /* NULL after the last */
        double value;     /* negative if unknown */
    } evidence[EVIDENCE_MAX];
    struct competitor culprits[CULPRITS_MAX];
    size_t culprit_count;
    const char *advice; /* NULL if the adapter has none */
};

/* UNKNOWN if it has no such evidence. */
double finding_evidence(const struct finding *finding, const char *name);
