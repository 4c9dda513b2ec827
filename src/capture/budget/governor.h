/*
 * Decides, for one target, what is attached when. In auto it is exact while that fits the budget,
 * and otherwise samples, with short bursts of probes at random times.
 */
#pragma once

#include "capture/budget/calibrate.h"
#include "capture/collect/reader.h"

struct governor_options {
    enum mode mode;
    double budget; /* a share of the target's CPU time */
    int frequency_hz;
    bool keeps_frequency;           /* even if samples alone would then break the budget */
    bool skips_samples, skips_gaps; /* for a profile, which has no use for the aggregator */
};

struct governor;

/* Starts measuring. The governor polls `reader` whenever the set of sources changes. */
struct governor *governor_start(const struct governor_options *options, const struct costs *costs,
                                struct loader *loader, struct target *target,
                                struct runtime *runtime, struct reader *reader,
                                struct error *error);

/* Takes everything off the target at once. Freeing then waits for the kernel to let go. */
void governor_stop(struct governor *governor);
bool governor_is_closing(struct governor *governor);
void governor_free(struct governor *governor);

/* Call at each doorbell, and by *next_ns at the latest. */
int governor_serve(struct governor *governor, int64_t *next_ns, struct error *error);

bool governor_is_in_window(const struct governor *governor);

/* The runtime has gained the sites from this one on. */
int governor_add_sites(struct governor *governor, size_t first, struct error *error);

/* Probes would miss events from now on. In auto it goes on with samples, and says why. */
int governor_give_up_probes(struct governor *governor, const struct error *failure,
                            struct error *error);

/* Ends any window and the poll period, and has it read. Returns when it ended. */
int64_t governor_poll(struct governor *governor, bool is_last);
