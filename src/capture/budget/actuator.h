/* The governor's state, and the actions that carry out its decisions and record their times. */
#pragma once

#include "capture/budget/duty_cycle.h"
#include "capture/budget/governor.h"
#include "capture/budget/periodic_scans.h"
#include "capture/budget/watchpoints.h"

/* If probes that ran out of tokens are not replaced within this time, it counts as unmeasured. */
#define HANDOVER_MAX_NS (20 * NS_PER_MS)

struct governor {
    struct governor_options options;
    struct costs costs;
    struct loader *loader;
    struct target *target;
    struct runtime *runtime;
    struct reader *reader;
    struct periodic_scans scans;

    struct probes hot, standing, collector;
    struct probes cleaner;           /* see actuator_clean_children */
    struct probes dry_run;           /* see actuator_predict_patching_ns */
    bool was_closing;                /* one of those two; see give_up_probes_if_removed */
    struct watchpoints *watchpoints; /* in place of `hot`, if the runtime has them; or NULL */
    struct duty_cycle probes, steals, gc, switches;
    bool is_bursting, has_gaps;
    int64_t window_at_ns, window_deadline_ns, gc_retry_ns;
    int64_t window_cost_ns; /* of attaching and detaching, not yet paid for */
    struct patch_price gaps_price;
    int64_t visits_per_site_ns; /* to other processes, where the target need not wait for them */

    double least_cores, budget; /* the cost allowed for each unit of time; 0: any */
    int64_t review_at_ns, reviewed_ns, reviewed_cpu_ns;
    int64_t calm_ns; /* how long it has used next to no CPU, in whichever mode */

    struct sources sources; /* of the poll period so far */
    int64_t period_start_ns, period_cpu_ns;
    int64_t gaps_since_ns;
    int64_t saw_gaps_ns, saw_steals_ns, saw_slices_ns; /* the end of the last period that did */
};

/* Attaches the chosen sites from number `first` on, and counts what the patching cost. */
int actuator_attach(struct governor *governor, struct probes *probes, size_t first,
                    enum site_choice choice, struct error *error);

/* The least that it will cost to attach all probes and take them off again. */
int64_t actuator_predict_patching_ns(struct governor *governor);

/* Takes our probes out of the processes that the target has forked since the last call. */
void actuator_clean_children(struct governor *governor);

/* Counts what switching watchpoints has cost, and the workers that they came too late for. */
void actuator_count_watchpoints(struct governor *governor);

/* These attach the rare probes that stay on between bursts, unless they are on already. */
int actuator_keep_steals(struct governor *governor, struct error *error);
int actuator_keep_gc(struct governor *governor, struct error *error);
void actuator_detach_gc(struct governor *governor);

int actuator_prepare_gaps(struct governor *governor, struct error *error);
int actuator_follow_gaps(struct governor *governor, bool on, struct error *error);
void actuator_begin_probing(struct governor *governor, enum probing probing, int64_t start_ns);

/* Returns when probing ended, which is earlier if an allowance has run out. */
int64_t actuator_end_probing(struct governor *governor);

/* Adds the part of the burst that lies in this poll period, up to `end_ns`. */
void actuator_count_burst_time(struct governor *governor, int64_t end_ns);

/* Polls the reader. Call it before changing any duty cycle, since it reports their state. */
void actuator_end_poll(struct governor *governor, int64_t end_ns, bool is_last);
