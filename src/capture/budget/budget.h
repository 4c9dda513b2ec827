/*
 * What may be on when, as arithmetic on a clock and plain data.
 *
 * A source of cost is either constant or on only in windows. The constant ones draw on one token
 * bucket, and each may draw it down further than the one before, so the least important runs out
 * first. What they and the samples leave of the budget is saved up, and buys the next window.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/token_bucket.h"

#define SOURCE_BIT(source) (1U << (source))

/* What the budget follows from. */
struct usage {
    double cores;       /* that the target is using */
    double quota_cores; /* its CPU quota, or one core if that is less */
    double sample_cost; /* of sampling, as a share of the CPU time that is sampled */
};

struct source_history {
    int64_t since_ns; /* when it became constant, or its window opened */
    uint64_t total_at_open_ns;
    int quiet_windows, quiet_needed;
};

struct budget {
    struct token_bucket *bucket;
    double share; /* of the target's CPU time; 0: no limit */

    double earning;   /* the cost allowed for each unit of time, less that of samples */
    double window_ns; /* what a window may cost */
    double savings_ns;
    int64_t settled_ns;
    uint64_t settled_total_ns;
    struct source_history history[COST_SOURCES];
};

/* The CPU time, in cores, that the budget is a share of. */
double budget_base_cores(double cores, double quota_cores);

/* Adds what has been earned and spent since the last call, and follows a change in the usage. */
void budget_review(struct budget *budget, struct usage usage, int64_t now_ns);

/* For a cost that BPF does not see, such as that of attaching. */
void budget_charge(struct budget *budget, int64_t cost_ns);

/* The time after which the savings will buy a window, if nothing else is spent. */
int64_t budget_window_at_ns(const struct budget *budget);

/* Call this or budget_reset before a source is attached, or the guard would take it off again. */
void budget_keep(struct budget *budget, enum cost_source source, int64_t now_ns);
void budget_reset(struct budget *budget, enum cost_source source);

/* From constant to windows, with exponential back-off before it counts as quiet again. */
void budget_shed(struct budget *budget, enum cost_source source, int64_t now_ns);

/* Divides a window's cost among a set of sources. */
void budget_open(struct budget *budget, unsigned sources, int64_t now_ns);
void budget_close(struct budget *budget, enum cost_source source, int64_t now_ns);

/* Have its last windows been so cheap that it could be constant? */
bool budget_is_quiet(const struct budget *budget, enum cost_source source);

static inline bool budget_is_constant(const struct budget *budget, enum cost_source source)
{
    return budget->bucket->meters[source].is_constant;
}

/* When it ran out, or 0. */
static inline int64_t budget_spent_ns(const struct budget *budget, enum cost_source source)
{
    return (int64_t)__atomic_load_n(&budget->bucket->meters[source].spent_ns, __ATOMIC_ACQUIRE);
}
