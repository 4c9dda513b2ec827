/*
 * Samples a process's scopes at a steady rate, on the caller's thread. Up to some 15,000 rounds a
 * second it sleeps in between; beyond that it keeps a core busy.
 */
#pragma once

#include "target/scopes/scopes.h"

#define SCOPE_RATE_MAX_HZ 1000000

/* For each stack that has a scope open, in each round. `path` is for scopes_path. */
typedef void scope_visit(void *context, int64_t time_ns, uint32_t path);

/* Set the first four, and zero the rest. */
struct scope_poller {
    struct scopes *scopes;
    int rate_hz;
    scope_visit *visit;
    void *context;

    int64_t rounds;    /* each reads every stack once */
    int64_t polled_ns; /* the time that they stand for: all since scopes were first found */
    int64_t torn;      /* reads */
    int64_t changes;   /* reads of a stack that had changed: each cost its writer a cache miss */
    bool has_ended;    /* the process has */

    int64_t first_ns, due_ns, refresh_ns;
    uint64_t chance;
    /* How long reads take, of stacks that had not changed and that had. */
    struct {
        int64_t count, total_ns;
    } timed[2];
};

/* Returns at `until_ns` or when the process ends. Keep each call short enough to answer signals. */
int scope_poller_run(struct scope_poller *poller, int64_t until_ns, struct error *error);

/* An estimate of what one of `changes` costs: what such a read costs us. -1 if it is not known. */
double scope_poller_miss_ns(const struct scope_poller *poller);
