/* Reading a process's directory in /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/descriptors.h"

/*
 * Opens the directory of one of its threads that still runs, because the process's own shows no
 * memory, files or cgroup once the main thread has exited. Negative errno: -ESRCH if none runs.
 */
int procfs_open_live(pid_t pid);

/* False as soon as its last thread has begun to exit. */
bool procfs_has_live_thread(pid_t pid);

FILE *procfs_fopen(int dir, const char *name);

/* The start of a file, with a zero after it. Returns its length, or a negative errno. */
ssize_t procfs_read(int dir, const char *name, char *out, size_t size);

/* The command of a process or a thread. False, with `out` empty, if it is gone. */
bool procfs_command(pid_t pid, char *out, size_t size);

/* The last number on the line of /proc/PID/status that starts with `key`. `absent` if there is no
 * such line, and -ESRCH if the task is gone. */
long procfs_status(pid_t pid, const char *key, long absent);

/* Opens for reading the file that an O_PATH descriptor refers to. */
int procfs_reopen(int handle);

/* A value of the process's auxiliary vector, as getauxval() would give it there. */
uint64_t procfs_auxiliary(int dir, uint64_t type);

/* 0 if the process has no parent, or is gone. */
pid_t procfs_parent(int dir);

/* Its effective user; but root if the kernel hides it from that user, as it does a setuid program
 * or one that has dropped privileges, and if it is gone. */
uid_t procfs_owner(pid_t pid);

/* Whether the process is neither stopped nor dead; it may be asleep. */
bool procfs_is_running(pid_t pid);

bool procfs_is_kernel_thread(int dir);

/* False if /proc was mounted in another PID namespace, where our numbers mean other processes. */
bool procfs_is_ours(void);
