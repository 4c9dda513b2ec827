#include "cli/file_command.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool stat_regular(const char *path, int otherwise_fd, struct stat *status)
{
    return (path ? stat(path, status) : fstat(otherwise_fd, status)) == 0 &&
           S_ISREG(status->st_mode);
}

int file_command_check(const struct options *options, struct error *error)
{
    const char *path = strcmp(options->input, "-") == 0 ? NULL : options->input;
    struct stat in, out;

    if (stat_regular(path, STDIN_FILENO, &in) &&
        stat_regular(options->output, STDOUT_FILENO, &out) && in.st_dev == out.st_dev &&
        in.st_ino == out.st_ino)
        return fail(error, STATUS_USAGE, "the output is the trace itself; give -o another path");
    if (options->format == FORMAT_PPROF && !options->output && isatty(STDOUT_FILENO))
        return fail(error, STATUS_USAGE, "pprof is binary, and this is a terminal; give -o FILE");
    return 0;
}

FILE *file_command_open(const struct options *options, struct output *output, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return output_open(output, options->output, error) == 0 ? output_begin(output) : NULL;
}
