/* Schedules fiber scans and the clearing of stale fibers from BPF's table, in small steps. */
#pragma once

#include "capture/kernel/targets.h"
#include "runtimes/list_strata.h"

struct periodic_scans {
    struct loader *loader;
    struct target *target;
    bool has_list;
    bool is_unhurried; /* spread the work out, to keep within a budget */
    bool lists_in_turn;
    struct list_strata strata; /* the owner sets its runtime, and releases it */
    bool is_nearly_idle;       /* little changes, so fewer fiber scans will do */

    int64_t seed_at_ns; /* 0: nothing to seed */
    uint64_t seed_next;
    int64_t fiber_scan_at_ns; /* 0: no fiber scan */
    bool is_surveying;
    int64_t last_fiber_scan_ns;
    int64_t fiber_scans, fiber_scan_ns; /* the time that they stood for; the owner resets both */
    int64_t forget_at_ns;               /* 0: nothing to forget */
    struct fiber_cursor forget_cursor;
};

/* Whether the target has so many fibers that `auto` cannot afford to follow each one. */
bool periodic_scans_list_is_long(const struct periodic_scans *scans);

/* Exact probing has begun: find the fibers that were already waiting. */
void periodic_scans_begin_exact(struct periodic_scans *scans, int64_t now_ns);

/* Sampling has begun: estimate waits from the list, and forget fibers whose end will go unseen. */
void periodic_scans_begin_sampling(struct periodic_scans *scans, int64_t now_ns);

/* Does what is due, and returns when to call again. */
int64_t periodic_scans_run(struct periodic_scans *scans, int64_t now_ns);

/* Before a poll, does what would otherwise leave a hole in the poll period. */
void periodic_scans_catch_up(struct periodic_scans *scans, int64_t now_ns);
