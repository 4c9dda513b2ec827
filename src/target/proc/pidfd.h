/* A handle on a process that, unlike its pid, never comes to mean another. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* -1, with errno set, on failure. */
static inline int pidfd_for(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static inline bool pidfd_has_ended(int pidfd)
{
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0;
}
