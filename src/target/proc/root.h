/* Opening, as root, files whose names or places the target chose. */
#pragma once

#include <sys/types.h>

/* The root directory of a process, which stays usable after it has ended; or -1. */
int root_open(pid_t pid);

/* Opens a regular file to read, or returns -1. No link leads out of `root_fd`, and no device or
 * pipe is ever opened. `flags` is 0 or O_NOFOLLOW. A failure other than absence gets a notice. */
int root_open_file(int root_fd, const char *path, int flags);
