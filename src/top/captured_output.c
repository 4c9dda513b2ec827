#include "top/captured_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEPT_BYTES (64 << 10)

int captured_open(struct error *error)
{
    int fd = open(P_tmpdir, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        fd = memfd_create("held", MFD_CLOEXEC);
    if (fd < 0)
        return fail(error, STATUS_FAILED, "cannot make a temporary file: %s", strerror(errno));
    fcntl(fd, F_SETFL, O_APPEND);
    /* A command that runs as another user may open it anew, as /dev/stdout. */
    fchmod(fd, 0622);
    return fd;
}

int captured_divert(int stream, int fd)
{
    int saved = isatty(stream) ? fcntl(stream, F_DUPFD_CLOEXEC, 0) : -1;

    if (saved >= 0)
        dup2(fd, stream);
    return saved;
}

void captured_undivert(int stream, int saved)
{
    if (saved < 0)
        return;
    dup2(saved, stream);
    close(saved);
}

static off_t size_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_size : 0;
}

void captured_trim(int fd)
{
    off_t excess = size_of(fd) - KEPT_BYTES;

    if (excess > 0)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, excess);
}

void captured_replay(int fd, int to)
{
    static char bytes[KEPT_BYTES];
    off_t excess = size_of(fd) - KEPT_BYTES;
    ssize_t length = pread(fd, bytes, sizeof bytes, MAX(excess, 0));

    if (excess > 0)
        dprintf(to, "fiberprof: the first %lld bytes of this output were dropped\n",
                (long long)excess);
    if (length > 0)
        (void)!write(to, bytes, length);
}

bool captured_new_line(int fd, off_t *seen, char *out, size_t size)
{
    off_t end = size_of(fd), start = MAX(*seen, end - (off_t)size + 1);
    ssize_t length = end > start ? pread(fd, out, end - start, start) : 0;

    *seen = end;
    if (length <= 0)
        return false;
    out[length - (out[length - 1] == '\n')] = '\0';

    const char *newline = strrchr(out, '\n');
    if (newline)
        memmove(out, newline + 1, strlen(newline));
    return true;
}
