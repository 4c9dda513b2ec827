/* Going through the processes of our PID namespace, at a few small reads of /proc for each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct scanned {
    pid_t pid;
    int dir; /* its /proc directory, for procfs_read() and container_of(); open during the visit */
    char command[64];
};

/* Visits each live user process but ourselves, by rising pid. Fails only if /proc is unusable.
 * `is_wanted` may be NULL. `identity` is the inode of /proc/PID, which changes if the pid is
 * reused, and also whenever the kernel evicts that inode. */
int scan_processes(bool (*is_wanted)(pid_t pid, uint64_t identity, void *context),
                   void (*visit)(const struct scanned *process, void *context), void *context,
                   struct error *error);

/* Its arguments with spaces between them, cut to fit; "" if they cannot be read. */
void scan_read_command_line(const struct scanned *process, char *out, size_t size);
