/* Descriptors, and their limit. Each library, CPU and watched thread takes one. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

#include "base/error.h"

/* For a local descriptor, which may be negative: closes it as the variable goes out of scope. */
#define AUTO_CLOSE __attribute__((cleanup(descriptor_close_at)))

static inline void descriptor_close_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Raises RLIMIT_NOFILE as far as we are allowed to. */
void descriptors_raise_limit(void);

/* For a command that we start, which should have the limit that we were given. */
void descriptors_restore_limit(void);

/* Is there room for `count` more above the one that has just been opened? */
bool descriptors_are_left(int newest, int count);

/* Fails if few descriptors are left. Many callers of open() take EMFILE for a missing file, and
 * would give a wrong answer where there should be an error. */
int descriptors_check_room(struct error *error);
