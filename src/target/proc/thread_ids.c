#include "target/proc/thread_ids.h"

#include <dirent.h>
#include <stdlib.h>

#include "base/compare.h"
#include "target/proc/procfs.h"

thread_ids thread_ids_read(pid_t pid)
{
    thread_ids ids = {0};
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return ids;
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        struct thread_id id = {.tid = (pid_t)strtol(entry->d_name, NULL, 10)};
        /* NSpid ends with the id in the innermost namespace. It needs CONFIG_PID_NS. */
        long inner_tid = procfs_status(id.tid, "NSpid:", id.tid);

        if (inner_tid <= 0)
            continue;
        id.inner_tid = inner_tid;
        procfs_command(id.tid, id.name, sizeof id.name);
        *vec_push(&ids) = id;
    }
    closedir(tasks);
    vec_sort(&ids, compare_address);
    return ids;
}

const struct thread_id *thread_ids_find(const thread_ids *ids, uint64_t inner_tid)
{
    return ids->count
               ? bsearch(&inner_tid, ids->items, ids->count, sizeof *ids->items, compare_address)
               : NULL;
}
