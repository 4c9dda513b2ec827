/*
 * Stratified sampling of a runtime's list of fibers. A survey sorts the entries into strata by what
 * they look like, and each scan picks from every stratum, so that a small group shows beside a
 * million idle fibers. A survey that is out of date costs precision, but causes no bias.
 */
#pragma once

#include "bpf/abi/target.h"
#include "runtimes/runtime.h"

#define LIST_KIND_DEAD 1 /* of an entry that is kept for a later fiber */

struct list_strata {
    struct runtime *runtime;
    struct strata_table *table; /* NULL until the list is long enough to need one */
    uint64_t surveyed;          /* the entries before this one have a stratum */
    uint64_t revisit_at;
};

/* Surveys a few thousand of the entries that are new. True if there are more of them. */
bool list_strata_extend(struct list_strata *strata);

/* Surveys a few entries again, and makes a request for a scan of about `picks` fibers. */
void list_strata_plan(struct list_strata *strata, uint32_t picks, struct fiber_scan *request);

/* The entries of the list, less those that the survey found dead. */
uint64_t list_strata_live(const struct list_strata *strata);

void list_strata_release(struct list_strata *strata);
