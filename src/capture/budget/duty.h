/* One of the ways in which we cost the target time: on throughout, or only in short windows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/records.h"

struct duty {
    struct meter *meter;
    double share[2]; /* of the budget: in windows, and when constant */
    bool is_constant;
    int64_t since_ns;          /* when it became constant, or its window opened */
    uint64_t total_at_open_ns; /* the meter's, as the window opened */
    uint64_t total_paid_ns;    /* the meter's, when the last window was paid for */
    int quiet_windows, quiet_needed;
};

/* In all of these, `budget` is the cost allowed for each unit of time, and 0 means no limit. */

void duty_go_constant(struct duty *duty, double budget, int64_t now_ns);

/* Follows a change in the budget. */
void duty_refresh(struct duty *duty, double budget);

/* Whether, while constant, it may spend a whole second's earnings in one go. */
void duty_let_save(struct duty *duty, bool saves);

/* From constant to windows, with exponential back-off before it may be constant again. What it has
 * spent beyond its allowance is left for duty_pay. */
void duty_fall_back(struct duty *duty, int64_t now_ns);

/* Before its probes go on, which the guard would otherwise take off again. */
void duty_reset(struct duty *duty);

/* The meter runs out once the window has cost what `cycle_ns` earns. */
void duty_open(struct duty *duty, double budget, int64_t cycle_ns, int64_t now_ns);
void duty_close(struct duty *duty, double budget, int64_t now_ns);

/* How long it takes to earn what windows have cost since the last call, and `extra_ns`. */
int64_t duty_pay(struct duty *duty, double budget, int64_t extra_ns);

/* How long it takes, in windows, to earn what a constant duty may spend in one go. */
int64_t duty_depth_earning_ns(const struct duty *duty);

/* The time until the next window: at random, and never less than the last one needs. So a second
 * has at most its share and one window, and the rest of the budget is there for a slow one. */
int64_t duty_pause_ns(int64_t earning_ns);

/* When the allowance ran out, or 0. */
static inline int64_t duty_spent_ns(const struct duty *duty)
{
    return (int64_t)__atomic_load_n(&duty->meter->spent_ns, __ATOMIC_ACQUIRE);
}

static inline bool duty_is_spent(const struct duty *duty)
{
    return duty_spent_ns(duty) != 0;
}

/* Have the last windows been so cheap that it could be constant again? */
static inline bool duty_is_quiet(const struct duty *duty)
{
    return duty->quiet_windows >= duty->quiet_needed;
}
