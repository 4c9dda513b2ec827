#include "capture/kernel/lease.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/kernel/guard.h"

#define CLOSING_POLL_US 200

struct lease *lease_new(struct guard *guard, struct lease_terms terms)
{
    struct lease_table *table = guard_leases(guard);

    for (uint32_t index = 0; index < LEASES_MAX; index++) {
        struct lease *lease = &table->leases[index];
        enum lease_state expected = LEASE_FREE;

        /* The guard leaves a closed one alone while it is filled in. */
        if (lease->state != LEASE_FREE ||
            !atomic_compare_exchange_strong(&lease->state, &expected, LEASE_CLOSED))
            continue;
        lease->fd = -1;
        lease->expires_ns = 0;
        lease->terms = terms;
        lease->guard = guard;
        for (uint32_t used = table->used; used <= index;)
            atomic_compare_exchange_strong(&table->used, &used, index + 1);
        lease->state = LEASE_PENDING;
        return lease;
    }
    errno = EMFILE;
    return NULL;
}

static void wait_while_closing(struct lease *lease)
{
    while (lease->state == LEASE_CLOSING) {
        guard_keep_alive(lease->guard);
        usleep(CLOSING_POLL_US);
    }
}

static void move_to(struct lease *lease, enum lease_state state)
{
    enum lease_state seen;

    do {
        wait_while_closing(lease);
        seen = lease->state;
    } while (seen == LEASE_CLOSING || !atomic_compare_exchange_strong(&lease->state, &seen, state));
}

void lease_hold(struct lease *lease, int fd)
{
    /* If we were stopped meanwhile, the guard may have found a link for it. */
    wait_while_closing(lease);
    lease->fd = fd;
    move_to(lease, LEASE_HELD);
    if (guard_is_due(lease))
        guard_wake(lease->guard);
}

void lease_end(struct lease *lease)
{
    lease->expires_ns = now_ns();
    if (lease->state == LEASE_HELD)
        guard_wake(lease->guard);
}

void lease_cancel(struct lease *lease)
{
    if (lease)
        move_to(lease, LEASE_FREE);
}

void lease_free(struct lease *lease)
{
    if (!lease)
        return;

    int fd = lease->fd;
    lease_cancel(lease);
    close(fd);
}

/* The kernel takes a program only once on a tracepoint, and keeps it until the last copy closes. */
static int copy_link(struct lease *other)
{
    int copy = fcntl(other->fd, F_DUPFD_CLOEXEC, 0);

    if (copy >= 0 && other->state == LEASE_HELD)
        return copy;
    close(copy);
    wait_while_closing(other);
    return -1;
}

struct lease *lease_tracepoint(struct guard *guard, struct lease_terms terms,
                               struct lease *const *others, size_t count)
{
    struct lease *lease = lease_new(guard, terms);
    int link = -1;

    if (!lease)
        return NULL;
    for (size_t i = 0; i < count && link < 0; i++)
        link = others[i] ? copy_link(others[i]) : -1;
    if (link < 0)
        link = bpf_raw_tracepoint_open(NULL, terms.program);
    if (link >= 0) {
        lease_hold(lease, link);
        return lease;
    }
    int code = errno;
    lease_cancel(lease);
    errno = code;
    return NULL;
}
