#include "target/proc/procfs.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* Flags of a task, from the kernel's include/linux/sched.h. */
#define PF_EXITING 0x4
#define PF_SIGNALED 0x400
#define PF_KTHREAD 0x200000

#define THREADS_TRIED_MAX 1024
#define STAT_BYTES 512

static int open_dir(pid_t tid)
{
    char path[32];

    /* Not /proc/PID/task/TID, which lacks map_files. */
    snprintf(path, sizeof path, "/proc/%d", tid);
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return dir;
}

FILE *procfs_fopen(int dir, const char *name)
{
    int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (fd >= 0 && !file)
        close(fd);
    return file;
}

ssize_t procfs_read(int dir, const char *name, char *out, size_t size)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

    out[0] = '\0';
    if (fd < 0)
        return -errno;

    ssize_t length = read(fd, out, size - 1);
    if (length < 0)
        return -errno;
    out[length] = '\0';
    return length;
}

bool procfs_command(pid_t pid, char *out, size_t size)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid);
    ssize_t length = procfs_read(AT_FDCWD, path, out, size);

    if (length > 0)
        out[length - 1] = '\0';
    return length > 0;
}

static long status_number(int dir, const char *key, long absent)
{
    FILE *status = procfs_fopen(dir, "status");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool is_found = false;

    if (!status)
        return -ESRCH;
    while (!is_found && getline(&line, &capacity, status) > 0)
        is_found = text_starts_with(line, key) && strchr(line, '\t');

    long number = is_found         ? strtol(strrchr(line, '\t'), NULL, 10)
                  : ferror(status) ? -ESRCH
                                   : absent;
    fclose(status);
    return number;
}

long procfs_status(pid_t pid, const char *key, long absent)
{
    AUTO_CLOSE int dir = open_dir(pid);

    return dir < 0 ? -ESRCH : status_number(dir, key, absent);
}

int procfs_reopen(int handle)
{
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", handle);

    return open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

uint64_t procfs_auxiliary(int dir, uint64_t type)
{
    Elf64_auxv_t vector[64] = {0};
    ssize_t length = procfs_read(dir, "auxv", (char *)vector, sizeof vector);

    for (ssize_t i = 0; i < length / (ssize_t)sizeof *vector; i++)
        if (vector[i].a_type == type)
            return vector[i].a_un.a_val;
    return 0;
}

/* A field of the file `stat`, counted from the state, which is 1. NULL if the task is gone. */
static const char *stat_field(int dir, char stat[STAT_BYTES], int number)
{
    procfs_read(dir, "stat", stat, STAT_BYTES);
    /* The command before it may hold any character. */
    const char *field = strrchr(stat, ')');
    for (int i = 0; field && i < number; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : NULL;
}

/* A task that is gone counts as exiting. */
static unsigned long task_flags(int dir)
{
    char stat[STAT_BYTES];
    const char *flags = stat_field(dir, stat, 7);

    return flags ? strtoul(flags, NULL, 10) : PF_EXITING;
}

pid_t procfs_parent(int dir)
{
    char stat[STAT_BYTES];
    const char *parent = stat_field(dir, stat, 2);

    return parent ? (pid_t)strtol(parent, NULL, 10) : 0;
}

uid_t procfs_owner(pid_t pid)
{
    AUTO_CLOSE int dir = procfs_open_live(pid);
    struct stat status;

    /* The directory itself is the effective user's even if the process is not dumpable. */
    return dir >= 0 && fstatat(dir, "mem", &status, 0) == 0 ? status.st_uid : 0;
}

bool procfs_is_running(pid_t pid)
{
    char stat[STAT_BYTES];
    AUTO_CLOSE int dir = open_dir(pid);
    const char *state = dir < 0 ? NULL : stat_field(dir, stat, 1);

    return state && !strchr("TtZX", *state);
}

/* When a process exits, its other threads first have SIGKILL pending, and then these flags. */
static bool is_dying(int dir)
{
    char stat[STAT_BYTES];
    const char *pending = stat_field(dir, stat, 29);

    return !pending || strtoul(pending, NULL, 10) >> (SIGKILL - 1) & 1 ||
           task_flags(dir) & (PF_EXITING | PF_SIGNALED);
}

static int open_if_live(pid_t pid, pid_t tid)
{
    int dir = open_dir(tid);

    if (dir >= 0 && (is_dying(dir) || status_number(dir, "Tgid:", -ESRCH) != pid)) {
        close(dir);
        return -ESRCH;
    }
    return dir;
}

int procfs_open_live(pid_t pid)
{
    int dir = open_if_live(pid, pid);
    char path[32];

    if (dir != -ESRCH)
        return dir;

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return -ESRCH;
    for (int tried = 0; dir < 0 && tried < THREADS_TRIED_MAX; tried++) {
        const struct dirent *entry = readdir(threads);

        if (!entry)
            break;
        if (entry->d_name[0] != '.')
            dir = open_if_live(pid, (pid_t)strtol(entry->d_name, NULL, 10));
    }
    closedir(threads);
    return dir;
}

bool procfs_has_live_thread(pid_t pid)
{
    AUTO_CLOSE int dir = procfs_open_live(pid);

    return dir != -ESRCH && dir != -ENOENT;
}

bool procfs_is_kernel_thread(int dir)
{
    return task_flags(dir) & PF_KTHREAD;
}

bool procfs_is_ours(void)
{
    char name[16] = "";

    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}
