/*
 * The scheduler hook of an off-CPU profile. It stays on while that fits the budget. Otherwise it
 * is on for short windows at random times, each of which stands for the cycle that it is in.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "capture/kernel/targets.h"

struct gap_hook {
    struct loader *loader;
    const struct bpf_object *object;
    struct target *target;
    struct process *process;
    double budget;

    struct lease *link; /* NULL between windows */
    uint32_t cycle;     /* in windows; 1 while the hook stays on */
    int64_t covered_ns; /* the end of the time that past windows stand for */
    struct patch_price price;

    /* Since the hook came on, or was last reviewed. */
    int64_t since_ns, since_cpu_ns, own_cost_ns;
    struct switch_rate counts;
};

#define GAP_WINDOW_NS 10000000

/* Sets errno if it fails. */
bool gap_hook_attach(struct gap_hook *hook);
void gap_hook_detach(struct gap_hook *hook);

/* The guard takes the hook off unless it is renewed or detached soon after this time. */
void gap_hook_renew(struct gap_hook *hook, int64_t until_ns);

/* Chooses the cycle from what the hook has cost. Unless it was on for good and can stay so, it
 * comes off, and this returns when to attach it again. Otherwise it returns 0. */
int64_t gap_hook_review(struct gap_hook *hook, int64_t time_ns);
