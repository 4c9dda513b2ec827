/* A set of attached probes. Descriptors hold them, so they end with us, however we end. */
#pragma once

#include "capture/kernel/lease.h"
#include "capture/kernel/patch_price.h"
#include "runtimes/runtime.h"

struct probes {
    struct guard *guard;
    int program;
    bool uses_multi_links;
    pid_t pid;
    struct target *target; /* whose token buckets end them; may be NULL */
    VEC(struct lease *) links, closing;
    size_t last_added; /* sites */
    struct patch_price price;
};

enum site_choice {
    SITES_BURST = 1 << 0,
    SITES_STEAL = 1 << 1,
    SITES_GC = 1 << 2,
    SITES_EXACT_ONLY = 1 << 3,
    SITES_HOT = SITES_BURST | SITES_EXACT_ONLY,
    SITES_ALL = SITES_HOT | SITES_STEAL | SITES_GC,
};

/* Adds the chosen sites to the set, with one link for each module where the kernel allows. */
int probes_attach(struct probes *probes, const struct probe_site *sites, size_t count,
                  enum site_choice choice, struct error *error);

/* Returns at once. The probes stop firing within moments, but the kernel takes about 100 ms to let
 * go of a link, so the guard waits for that. */
void probes_detach(struct probes *probes);

bool probes_are_closing(struct probes *probes);

/* Detaches, and waits for that. */
void probes_release(struct probes *probes);
