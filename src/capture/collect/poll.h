/* A reader's own state, which it shares with the files that read each table. */
#pragma once

#include "capture/collect/reader.h"
#include "model/estimate/estimate.h"
#include "model/estimate/extrapolation.h"

/* What is kept about one record from poll to poll. */
struct view {
    uint32_t index;
    struct entry *entry;
    struct read_cursor cursor;
    struct burst_memory bursts;
};

/* The last poll periods of a group, while it waits for a burst. */
struct uncounted {
    int64_t cpu_ns, duration_ns;
};

struct tracked_group {
    struct view view;
    struct reading reading;
    struct extrapolation extrapolation;
    struct turnover turnover;
    uint64_t fibers_seen, fibers_ended, fibers_moved;
    int64_t newly_seen, newly_ended;
    int64_t unseen_ends, unmet_fibers; /* estimates, over the whole run */
    struct uncounted uncounted;
    bool is_missed; /* by samples, nearly, but not by the bursts of this poll period */
};

struct tracked_worker {
    struct view view;
    struct reading reading;
    struct extrapolation extrapolation;
    uint64_t counts[WORKER_COUNTERS];
    int64_t gains[WORKER_COUNTERS];
    bool has_exited;
};

struct tracked_fiber {
    struct view view;
    uint32_t idle_polls;
    bool has_ended;    /* as the runtime's memory tells; no probe saw it */
    bool is_forgotten; /* BPF can no longer find it, so its row goes back at the next poll */
};

struct reader {
    struct loader *loader;
    struct target *target;
    struct runtime *runtime;
    struct aggregator *aggregator;
    VEC(struct tracked_group) groups;
    VEC(struct tracked_worker) workers;
    VEC(struct tracked_fiber) fibers;
    struct entry *group_entries[GROUPS_MAX];
    struct histograms *last_histograms[HISTOGRAMS_MAX * SHARED_SCALE];
    uint64_t lost, misses, unlisted_fibers, ungrouped_fibers;
    int64_t fibers_gained;                           /* spawns less exits */
    uint64_t gc_ns[GC_PHASES], gc_counts[GC_PHASES]; /* read so far */
    int64_t counters_missed_ns; /* since the pool's counters could last be read */
    int64_t unprobed_slices; /* what the runtime has counted in exact mode, less what probes did */
    int64_t recompiled_ns, slowed_until_ns;
};

/* One poll. */
struct poll {
    struct reader *reader;
    const struct sources *sources;
    struct read_time time;
    struct activity activity;
    struct estimator estimator;
    struct poll_period period;
    struct scheduler_counters counters;
    bool is_last;
};

#define PHASES_UP_TO(last) ((2U << (last)) - 1)

static inline void *reader_record(const struct reader *reader, enum table_id table, uint32_t index)
{
    return table_record(loader_table(reader->loader, table), index);
}

/* Adds the figures that this kind of row can have in this poll period. */
void poll_add_row(const struct poll *poll, enum row_kind kind, struct entry *entry,
                  int64_t values[METRIC_COUNT]);

/* Adds what a set of histograms has gained to an entry, and to `also` unless that is NULL. */
void poll_add_histograms(const struct poll *poll, uint32_t histograms,
                         const struct reading *reading, int64_t slices, struct entry *entry,
                         struct entry *also);

/* Puts back a record, and the histograms that it owns, if any. */
void reader_put_back(struct reader *reader, enum table_id table, uint32_t index,
                     uint32_t histograms);

/* Groups and workers are first read, quickly, and then entered. */
void groups_read(struct poll *poll);
void groups_aggregate(struct poll *poll);
void workers_claim(struct reader *reader);
int64_t workers_count(const struct reader *reader);
void workers_read(struct poll *poll);
void workers_aggregate(struct poll *poll);
void fibers_claim(struct reader *reader);
void fibers_poll(struct poll *poll);

/* For a runtime that counts for itself. A thread that holds no queue has no news. */
void scheduler_counters_read(struct poll *poll);
const struct worker_counters *scheduler_counters_of(const struct poll *poll,
                                                    const struct worker *worker);
void scheduler_counters_describe(const struct poll *poll, const struct worker *worker,
                                 int64_t values[METRIC_COUNT]);

/* For findings. A thread that is no worker has no entry. */
void finding_inputs_read_worker(struct poll *poll, struct entry *entry, struct worker *worker);
void recompilation_read(struct poll *poll);
void finding_inputs_read(struct poll *poll);
void gc_read(struct poll *poll);
