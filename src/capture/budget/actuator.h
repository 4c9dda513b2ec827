/* The governor's state, and the actions that carry out its decisions and record their times. */
#pragma once

#include "capture/budget/budget.h"
#include "capture/budget/governor.h"
#include "capture/budget/offcpu_scans.h"
#include "capture/budget/periodic_scans.h"
#include "capture/budget/watchpoints.h"

/* If what ran out of tokens is not replaced within this time, that counts as unmeasured. */
#define HANDOVER_MAX_NS (20 * NS_PER_MS)

enum governor_state {
    STATE_EXACT,    /* the probes on switches are constant */
    STATE_SAMPLING, /* between windows */
    STATE_BURST,    /* in a window, with the sources that cannot be constant */
};

struct governor {
    struct governor_options options;
    struct costs costs;
    struct loader *loader;
    struct target *target;
    struct runtime *runtime;
    struct reader *reader;

    enum governor_state state;
    struct budget budget;
    struct usage usage;
    unsigned open_sources; /* those of the window that are still on */
    int64_t window_at_ns;  /* the earliest time for the next window, or when this one must end */
    int64_t last_window_ns;
    int64_t review_at_ns, reviewed_ns, reviewed_cpu_ns;
    int64_t calm_ns; /* how long it has used next to no CPU, in whichever state */
    struct periodic_scans scans;
    struct offcpu_scans offcpu_scans;

    struct probes hot, standing, collector;
    struct probes cleaner;           /* see actuator_clean_children */
    struct probes dry_run;           /* see actuator_predict_patching_ns */
    bool was_closing;                /* one of those two; see give_up_probes_if_removed */
    struct watchpoints *watchpoints; /* in place of `hot`, if the runtime has them; or NULL */
    bool has_gaps;
    struct patch_price gaps_price;
    int64_t visits_per_site_ns; /* to other processes, where the target need not wait for them */

    int64_t sample_period_ns; /* that the budget allows */
    struct sources sources;   /* of the poll period so far */
    int64_t period_start_ns, period_cpu_ns, period_own_cpu_ns, full_poll_ns;
    int64_t gaps_since_ns;
};

/* Attaches the chosen sites from number `first` on, and counts what the patching cost. */
int actuator_attach(struct governor *governor, struct probes *probes, size_t first,
                    enum site_choice choice, struct error *error);

/* The least that it will cost to attach all probes and take them off again. */
int64_t actuator_predict_patching_ns(struct governor *governor);

/* Takes our probes out of the processes that the target has forked since the last call. */
void actuator_clean_children(struct governor *governor);

/* Makes a source constant, unless it is already. */
int actuator_keep(struct governor *governor, enum cost_source source, struct error *error);

/* Takes a constant source off. The budget is told after the next poll, which reports its state. */
void actuator_take_off(struct governor *governor, enum cost_source source);

int actuator_prepare_gaps(struct governor *governor, struct error *error);
int actuator_follow_gaps(struct governor *governor, bool on, struct error *error);

/* In exact mode samples only read queues and tell calls from computing, so there are fewer. */
int actuator_sample(struct governor *governor, bool is_exact, struct error *error);

void actuator_begin_probing(struct governor *governor, enum probing probing, int64_t start_ns);

/* Returns when probing ended, which is earlier if a source has run out. */
int64_t actuator_end_probing(struct governor *governor);

/* Of all of fiberprof, with its guard. */
int64_t actuator_own_cpu_ns(const struct governor *governor);

/* Polls the reader. No window may be open. */
void actuator_end_poll(struct governor *governor, int64_t end_ns, enum poll_kind kind);
