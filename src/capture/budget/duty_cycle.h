/* The duty cycle of one source of cost, such as probes: always on ("constant"), or on in short
 * windows. Its token bucket earns `budget * share` ns of cost for each ns that passes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/token_bucket.h"

struct duty_cycle {
    struct token_bucket *bucket;
    double share[2]; /* of the budget: in windows, and when constant */
    bool is_constant;
    int64_t since_ns;          /* when it became constant, or its window opened */
    uint64_t total_at_open_ns; /* the token bucket's, as the window opened */
    uint64_t total_paid_ns;    /* the token bucket's, when the last window was paid for */
    int quiet_windows, quiet_needed;
};

/* In all of these, `budget` is the cost allowed for each unit of time, and 0 means no limit. */

void duty_cycle_go_constant(struct duty_cycle *duty, double budget, int64_t now_ns);

/* Follows a change in the budget. */
void duty_cycle_refresh(struct duty_cycle *duty, double budget);

/* Whether, while constant, it may spend a whole second's earnings in one go. */
void duty_cycle_let_save(struct duty_cycle *duty, bool saves);

/* Switches from always-on to windows, with exponential back-off before trying again. Any overdraft
 * is left for duty_cycle_pay. */
void duty_cycle_fall_back(struct duty_cycle *duty, int64_t now_ns);

/* Call before attaching its probes, or the guard would take them off again. */
void duty_cycle_reset(struct duty_cycle *duty);

/* The token bucket runs out once the window has cost what `cycle_ns` earns. */
void duty_cycle_open(struct duty_cycle *duty, double budget, int64_t cycle_ns, int64_t now_ns);
void duty_cycle_close(struct duty_cycle *duty, double budget, int64_t now_ns);

/* How long it takes to earn what windows have cost since the last call, and `extra_ns`. */
int64_t duty_cycle_pay(struct duty_cycle *duty, double budget, int64_t extra_ns);

/* How long it takes, in windows, to earn what a constant duty cycle may spend in one go. */
int64_t duty_cycle_depth_earning_ns(const struct duty_cycle *duty);

/* The time until the next window: at random, and never less than the last one needs. So a second
 * has at most its share and one window, and the rest of the budget is there for a slow one. */
int64_t duty_cycle_pause_ns(int64_t earning_ns);

/* When the allowance ran out, or 0. */
static inline int64_t duty_cycle_spent_ns(const struct duty_cycle *duty)
{
    return (int64_t)__atomic_load_n(&duty->bucket->spent_ns, __ATOMIC_ACQUIRE);
}

static inline bool duty_cycle_is_spent(const struct duty_cycle *duty)
{
    return duty_cycle_spent_ns(duty) != 0;
}

/* Have the last windows been so cheap that it could be constant again? */
static inline bool duty_cycle_is_quiet(const struct duty_cycle *duty)
{
    return duty->quiet_windows >= duty->quiet_needed;
}
