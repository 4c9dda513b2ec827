#include "target/proc/thread_ids.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "target/proc/procfs.h"

/* NSpid lists the id in each namespace, the innermost last. Kernels with none lack the line. */
static uint64_t read_inner_tid(int tasks, pid_t tid)
{
    char path[32], *line = NULL;
    size_t capacity = 0;
    uint64_t inner_tid = tid;

    snprintf(path, sizeof path, "%d/status", tid);
    FILE *status = procfs_fopen(tasks, path);
    if (!status)
        return 0;
    while (getline(&line, &capacity, status) > 0) {
        if (strncmp(line, "NSpid:\t", strlen("NSpid:\t")) == 0) {
            inner_tid = strtoull(strrchr(line, '\t'), NULL, 10);
            break;
        }
    }
    if (ferror(status))
        inner_tid = 0;
    free(line);
    fclose(status);
    return inner_tid;
}

static int by_inner_tid(const void *a, const void *b)
{
    const struct thread_id *left = a, *right = b;

    return COMPARE(left->inner_tid, right->inner_tid);
}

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

        id.inner_tid = id.tid > 0 ? read_inner_tid(dirfd(tasks), id.tid) : 0;
        if (!id.inner_tid)
            continue;
        snprintf(path, sizeof path, "%d/comm", id.tid);
        ssize_t length = procfs_read(dirfd(tasks), path, id.name, sizeof id.name);
        if (length > 0)
            id.name[length - 1] = '\0';
        *vec_push(&ids) = id;
    }
    closedir(tasks);
    if (ids.count)
        qsort(ids.items, ids.count, sizeof *ids.items, by_inner_tid);
    return ids;
}

const struct thread_id *thread_ids_find(const thread_ids *ids, uint64_t inner_tid)
{
    struct thread_id key = {.inner_tid = inner_tid};

    return ids->count ? bsearch(&key, ids->items, ids->count, sizeof key, by_inner_tid) : NULL;
}
