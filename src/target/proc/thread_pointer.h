/* Another process's thread-local storage, found without stopping it. */
#pragma once

#include "target/proc/process.h"

/* The thread pointer of one of its threads, by the id in our namespace. 0 if it cannot be found,
 * as with a C library other than glibc. */
uint64_t thread_pointer_of(const struct process *process, pid_t tid);
