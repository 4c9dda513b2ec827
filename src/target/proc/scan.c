#include "target/proc/scan.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "target/proc/procfs.h"

int scan_processes(bool (*is_wanted)(pid_t pid, uint64_t identity, void *context),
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
        if (!procfs_is_kernel_thread(process.dir) &&
            procfs_command(process.pid, process.command, sizeof process.command))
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
