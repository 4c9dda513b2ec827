/* Sockets whose other end is in a JVM, which may be slow, stopped or hostile. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

/* The longest that a JVM may take over one step. */
#define AGENT_WAIT_NS (20 * NS_PER_S)

/* As recv, but -1 once the deadline has passed. */
static inline ssize_t agent_receive(int fd, void *out, size_t size, int64_t deadline_ns)
{
    struct pollfd source = {fd, POLLIN, 0};

    while (now_ns() < deadline_ns) {
        struct timespec timeout = clock_span(deadline_ns - now_ns());

        if (ppoll(&source, 1, &timeout, NULL) > 0)
            return recv(fd, out, size, MSG_DONTWAIT);
    }
    return -1;
}

/* The process that made the other end, or 0. */
static inline pid_t agent_peer_of(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
}
