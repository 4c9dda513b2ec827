#include "target/proc/root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "target/proc/procfs.h"

#define LINKS_MAX 40 /* as in the kernel */
#define DEPTH_MAX 64

/*
 * Resolves a path one name at a time, as openat2's RESOLVE_IN_ROOT would. That call is refused
 * under systemd's RestrictSUIDSGID, which DynamicUser implies. The kernel is never given a link
 * or ".." to follow, so no rename can lead the walk out of the root.
 */
struct walk {
    int fds[DEPTH_MAX + 1]; /* the root, and then each name so far */
    int depth, links;
    char *path, *rest;
};

/* Prints a notice once for each errno, but never for a missing file. */
static int report_failure(const char *path, int code)
{
    static atomic_bool is_reported[256];

    if (code != ENOENT && code != ENOTDIR && code != ESRCH &&
        !atomic_exchange(&is_reported[code % ARRAY_SIZE(is_reported)], true))
        notice("cannot open %.200s: %s; stacks may lack the names or frames that debug files and "
               "perf maps give",
               path, strerror(code));
    return -1;
}

int root_open(pid_t pid)
{
    AUTO_CLOSE int dir = procfs_open_live(pid);
    int root = dir < 0 ? -1 : openat(dir, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root < 0)
        report_failure("a process's root directory", dir < 0 ? -dir : errno);
    return root;
}

static void go_up(struct walk *walk, int levels)
{
    while (levels-- > 0 && walk->depth > 0)
        close(walk->fds[walk->depth--]);
}

/* This and the next two return 0 or an errno. */
static int follow_link(struct walk *walk)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(walk->fds[walk->depth], "", target, sizeof target);

    if (length <= 0)
        return length < 0 ? errno : ENOENT;
    if (++walk->links > LINKS_MAX)
        return ELOOP;
    go_up(walk, target[0] == '/' ? walk->depth : 1);

    char *path =
        xasprintf("%.*s%s%s", (int)length, target, walk->rest ? "/" : "", walk->rest ?: "");
    free(walk->path);
    walk->path = walk->rest = path;
    return 0;
}

static int step(struct walk *walk, const char *name, int flags)
{
    struct stat status;

    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        go_up(walk, strcmp(name, "..") == 0);
        return 0;
    }
    if (walk->depth == DEPTH_MAX)
        return ENAMETOOLONG;

    int fd = openat(walk->fds[walk->depth], name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;
    walk->fds[++walk->depth] = fd;
    if (fstat(fd, &status) < 0)
        return errno;
    return S_ISLNK(status.st_mode) && (walk->rest || !(flags & O_NOFOLLOW)) ? follow_link(walk) : 0;
}

static int open_if_regular(int handle, int *fd)
{
    struct stat status;

    if (fstat(handle, &status) < 0)
        return errno;
    /* Files of /proc, where a read can block or consume something, have size 0. */
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return ENOENT;
    *fd = procfs_reopen(handle);
    return *fd < 0 ? errno : 0;
}

int root_open_file(int root_fd, const char *path, int flags)
{
    struct walk walk = {.fds = {root_fd}, .path = xstrdup(path)};
    int code = root_fd < 0 ? ENOENT : 0, fd = -1;

    for (walk.rest = walk.path; walk.rest && !code;)
        code = step(&walk, strsep(&walk.rest, "/"), flags);
    code = code ?: open_if_regular(walk.fds[walk.depth], &fd);
    go_up(&walk, walk.depth);
    free(walk.path);
    return code ? report_failure(path, code) : fd;
}
