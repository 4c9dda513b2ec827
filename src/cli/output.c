#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool takes_color(FILE *file)
{
    const char *no_color = getenv("NO_COLOR"), *term = getenv("TERM");

    return isatty(fileno(file)) && !(no_color && *no_color) && !(term && strcmp(term, "dumb") == 0);
}

static int explain(const struct output *output, int code, struct error *error)
{
    return fail(error, STATUS_FAILED, "cannot write to %.200s: %s; give -o another path",
                output->path ?: "standard output", strerror(code));
}

int output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = path, .file = stdout};
    if (path) {
        output->is_new = access(path, F_OK) < 0;

        int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
        /* Unlike fopen, this does not truncate. */
        output->file = fd < 0 ? NULL : fdopen(fd, "w");
        if (!output->file)
            return explain(output, errno, error);
    }
    output->color = takes_color(output->file);
    return 0;
}

static void check(struct output *output, bool has_worked)
{
    if (has_worked || output->has_failed)
        return;
    output->has_failed = true;
    output->code = errno;
}

FILE *output_begin(struct output *output)
{
    int fd = fileno(output->file);
    struct stat status;

    if (!output->has_begun && output->path && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        check(output, ftruncate(fd, 0) == 0);
    output->has_begun = true;
    return output->file;
}

bool output_flush(struct output *output)
{
    check(output, fflush(output->file) == 0 && !ferror(output->file));
    return !output->has_failed;
}

/* The path may be a symbolic link, and something else may have written or replaced the file. */
static void remove_if_empty(const struct output *output)
{
    char *path = realpath(output->path, NULL);
    struct stat ours, named;

    if (path && fstat(fileno(output->file), &ours) == 0 && lstat(path, &named) == 0 &&
        ours.st_dev == named.st_dev && ours.st_ino == named.st_ino && ours.st_size == 0)
        unlink(path);
    free(path);
}

void output_close(struct output *output, struct error *error)
{
    if (!output->file)
        return;
    if (output->has_begun)
        output_flush(output);
    else if (output->is_new)
        remove_if_empty(output);

    /* NFS reports a failed write only at a close, of any copy of the descriptor. */
    if (output->path) {
        check(output, fclose(output->file) == 0);
    } else if (output->has_begun) {
        int copy = dup(STDOUT_FILENO);

        check(output, copy < 0 || close(copy) == 0);
    }
    output->file = NULL;

    bool is_verdict = error->status == STATUS_FINDINGS || error->status == STATUS_UNJUDGED;
    if (output->has_failed && output->code != EPIPE && (error->status == STATUS_OK || is_verdict))
        explain(output, output->code, error);
}
