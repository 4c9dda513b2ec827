#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define WANTED (1 << 20)
#define SPARE 32
#define TABLE_AT_START 511

static struct rlimit given;

void descriptors_raise_limit(void)
{
    struct rlimit wanted = {WANTED, WANTED};

    /* Once threads share the table of descriptors, each growth waits for RCU (expand_fdtable). */
    close(fcntl(STDERR_FILENO, F_DUPFD, TABLE_AT_START));
    if (getrlimit(RLIMIT_NOFILE, &given) < 0)
        return;
    if (given.rlim_max >= WANTED || setrlimit(RLIMIT_NOFILE, &wanted) < 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){given.rlim_max, given.rlim_max});
}

void descriptors_restore_limit(void)
{
    if (given.rlim_max)
        setrlimit(RLIMIT_NOFILE, &given);
}

bool descriptors_are_left(int newest, int count)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)newest + count < limit.rlim_cur;
}

int descriptors_check_room(struct error *error)
{
    long limit = sysconf(_SC_OPEN_MAX), spare = SPARE + sysconf(_SC_NPROCESSORS_CONF);
    bool has_room = limit > spare;

    /* Descriptors are given out from the lowest. */
    for (long fd = limit - spare; has_room && fd < limit; fd++)
        has_room = fcntl((int)fd, F_GETFD) < 0;
    if (has_room)
        return 0;
    return fail(error, STATUS_FAILED,
                "too many open files: a limit of %ld is too low for this target; raise it with "
                "ulimit -n",
                limit);
}
