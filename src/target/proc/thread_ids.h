/* A process's threads, by the ids that they have in its own PID namespace. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

struct thread_id {
    uint64_t inner_tid; /* first, as the key for sorting */
    pid_t tid;          /* in our namespace */
    char name[64];      /* untrusted */
};

/* Release it with free(ids.items). */
typedef VEC(struct thread_id) thread_ids;

thread_ids thread_ids_read(pid_t pid);

/* NULL if it had no such thread. */
const struct thread_id *thread_ids_find(const thread_ids *ids, uint64_t inner_tid);
