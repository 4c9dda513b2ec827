/*
 * The inside of a reader. reader.c calls the read_*.c files in turn, one for each kind of record,
 * and they call poll.c.
 */
#pragma once

#include "capture/collect/reader.h"

/* What is kept from poll to poll about any record that has an account. */
struct tracked {
    uint32_t index;
    struct entry *entry;
    struct read_cursor cursor;
    struct histograms *histograms_read; /* NULL until it has histograms */
};

struct tracked_group {
    struct group *record;
    struct tracked base;
    struct reading reading;
    uint64_t fibers_seen, fibers_ended, fibers_moved;
    int64_t newly_seen, newly_ended;
};

struct tracked_worker {
    struct worker *record;
    struct tracked base;
    struct reading reading;
    uint64_t counts[WORKER_COUNTERS];
    int64_t gains[WORKER_COUNTERS];
    bool has_exited;
};

struct tracked_fiber {
    struct fiber_row *record;
    struct tracked base;
    uint32_t idle_polls;
    bool has_open_stay;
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
    uint64_t lost, misses, clamps, clamped_ns, unlisted_fibers, ungrouped_fibers; /* read so far */
    int64_t last_lag_ns;   /* from the end of the last poll period until it had been read */
    int64_t fibers_gained; /* spawns less exits */
    uint64_t gc_ns[GC_PHASES], gc_counts[GC_PHASES]; /* read so far */
    int64_t gc_withheld_ns[GC_PHASES];
    struct gc_counters gc_counters; /* read so far, if gc_has_counters */
    bool gc_has_counters;
    int64_t gc_unread_ns;       /* of the poll periods since, which nothing else covered */
    int64_t counters_missed_ns; /* since the scheduler's counters could last be read */
    int64_t unprobed_slices; /* what the runtime has counted in exact mode, less what probes did */
    int64_t recompiled_ns, slowed_until_ns;
};

/* One poll. */
struct poll {
    struct reader *reader;
    const struct sources *sources;
    struct read_time time;
    struct activity activity;
    struct weights weights;
    struct poll_period period;
    struct scheduler_counters counters;
    enum poll_kind kind;
};

#define PHASES_UP_TO(last) ((2U << (last)) - 1)

/* Adds to an entry what was counted, and the evidence for what is inferred. */
void poll_add_row(const struct poll *poll, enum row_kind kind, struct entry *entry,
                  const struct observation *seen);

/* Adds one counted figure. */
void poll_add_value(struct entry *entry, enum metric metric, int64_t value);

/* Adds what a record's histograms have gained to its entry, and to `totals` unless that is NULL. */
void poll_add_histograms(const struct poll *poll, struct tracked *tracked, uint32_t histograms,
                         const struct reading *reading, struct entry *totals);

/* What windows of the scheduler hooks saw is multiplied by this. */
double poll_gap_scale(const struct poll *poll);

/* Counts `cut_ns` of impossible time that was taken off a figure, if that is more than 0. */
void poll_count_clamp(struct poll *poll, int64_t cut_ns);

/* Counts a rise in reading.withheld_ns as a clamp, beyond what a race with BPF explains. */
void poll_count_withheld(struct poll *poll, int64_t withheld_ns, int64_t *last_ns, int64_t stays);

/* Gives a record back to BPF, with its histograms unless those are 0. */
void tracked_put_back(struct reader *reader, enum table_id table, struct tracked *tracked,
                      uint32_t histograms);

/* Groups and workers are all read first, close together in time, and aggregated afterwards. */
void groups_read(struct poll *poll);
void groups_aggregate(struct poll *poll);
void workers_claim(struct reader *reader);
int64_t workers_count(const struct reader *reader);
void workers_read(struct poll *poll);
void workers_aggregate(struct poll *poll);
void fibers_claim(struct reader *reader);
void fibers_poll(struct poll *poll);

/* For a runtime that counts for itself. A thread that holds no queue has no counters. */
void scheduler_counters_read(struct poll *poll);
const struct worker_counters *scheduler_counters_of(const struct poll *poll,
                                                    const struct worker *worker);
void scheduler_counters_add(const struct poll *poll, const struct worker *worker,
                            struct entry *entry);

/* For findings. A thread that is no worker has no entry. */
void finding_inputs_read_worker(struct poll *poll, struct entry *entry, struct worker *worker);
void recompilation_read(struct poll *poll);
void finding_inputs_read(struct poll *poll);
void gc_read(struct poll *poll);
void gc_skip_history(struct reader *reader);
