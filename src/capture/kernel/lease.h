/*
 * A lease lets the guard (guard.h) take one descriptor's probes off a target without our help. The
 * leases lie in memory that both processes share, and so do the descriptors.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/target.h"

#define LEASES_MAX 65536

enum lease_state {
    LEASE_FREE,
    LEASE_PENDING, /* its link is being made */
    LEASE_HELD,
    LEASE_CLOSING,
    LEASE_CLOSED, /* the descriptor is still open, but no longer to the link */
};

struct lease_terms {
    struct target *target; /* NULL if only lease_end ends it */
    unsigned sources;      /* it ends when one of these is spent; a bit for each cost_source */
    int program;           /* of a link */
    bool is_watchpoint;    /* then it is disabled, and never closed */
};

struct lease {
    _Atomic enum lease_state state;
    _Atomic int fd;
    _Atomic int64_t expires_ns; /* 0: never. The guard may notice it 100 ms late. */
    int64_t closed_ns;
    struct lease_terms terms;
    struct guard *guard;
};

struct lease_table {
    _Atomic uint32_t used; /* none from here on has ever been taken */
    struct lease leases[LEASES_MAX];
};

#define lease_each(lease, table) \
    for (struct lease *lease = (table)->leases; lease < (table)->leases + (table)->used; lease++)

/* Call before the link is made, and lease_hold after. NULL if there are too many. */
struct lease *lease_new(struct guard *guard, struct lease_terms terms);
void lease_hold(struct lease *lease, int fd);

/* Has the guard close the link now. Returns at once. */
void lease_end(struct lease *lease);

/* Waits if the guard is closing the link. The descriptor is then the caller's again. Takes NULL. */
void lease_cancel(struct lease *lease);

/* The same, and closes the descriptor. */
void lease_free(struct lease *lease);

/* Holds a link of the program to its tracepoint: a copy from one of the `others`, of which any may
 * be NULL, or else a new one. NULL, with errno set, if that fails. */
struct lease *lease_tracepoint(struct guard *guard, struct lease_terms terms,
                               struct lease *const *others, size_t count);
