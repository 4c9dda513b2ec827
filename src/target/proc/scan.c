#include "target/proc/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "target/proc/procfs.h"

/* The main thread's, as ps shows it, even if `dir` is another thread's. */
static bool read_command(struct scanned *process, int proc)
{
    char path[32];

    snprintf(path, sizeof path, "%d/comm", process->pid);
    ssize_t length = procfs_read(proc, path, process->command, sizeof process->command);
    if (length > 0)
        process->command[length - 1] = '\0';
    return length > 0;
}

int scan_processes(void (*visit)(const struct scanned *process, void *context), void *context,
                   struct error *error)
{
    return scan_some_processes(NULL, visit, context, error);
}

int scan_some_processes(bool (*is_wanted)(pid_t pid, uint64_t identity, void *context),
                        void (*visit)(const struct scanned *process, void *context), void *context,
                        struct error *error)
{
    if (!procfs_is_ours())
        return fail(error, STATUS_HOST,
                    "cannot list processes: /proc is not that of this PID namespace; mount it "
                    "anew, as unshare --mount-proc does");

    pid_t own_pid = getpid();
    DIR *proc = opendir("/proc");
    if (!proc)
        return fail(error, STATUS_FAILED, "cannot list processes: /proc: %s", strerror(errno));
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct scanned process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};

        if (process.pid <= 0 || process.pid == own_pid ||
            (is_wanted && !is_wanted(process.pid, entry->d_ino, context)))
            continue;
        process.dir = procfs_open_live(process.pid);
        if (process.dir < 0)
            continue;
        if (!procfs_is_kernel_thread(process.dir) && read_command(&process, dirfd(proc)))
            visit(&process, context);
        close(process.dir);
    }
    closedir(proc);
    return 0;
}

void scan_read_command_line(const struct scanned *process, char *out, size_t size)
{
    ssize_t length = procfs_read(process->dir, "cmdline", out, size);

    while (length > 0 && !out[length - 1])
        length--;
    for (ssize_t i = 0; i < length; i++) {
        if (!out[i])
            out[i] = ' ';
    }
}
