#include "target/symbols/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "target/elf/range_table.h"
#include "target/proc/procfs.h"
#include "target/proc/root.h"

#define MAX_FILE_BYTES (256 << 20)
#define MAX_LINE (64 << 10)

struct perf_map {
    int root_fd;
    char path[64];
    uid_t owner;
    ino_t inode;
    off_t offset;
    bool is_in_long_line;
    struct range_table names;
};

struct perf_map *perf_map_open(pid_t pid, int root_fd)
{
    struct perf_map *map = xcalloc(1, sizeof *map);
    long inner_pid = procfs_status(pid, "NSpid:", pid);

    /* The last on this line is the fsuid, which owns the files that the process creates. */
    map->owner = MAX(procfs_status(pid, "Uid:", 0), 0);
    map->root_fd = root_fd;
    snprintf(map->path, sizeof map->path, "/tmp/perf-%ld.map", inner_pid > 0 ? inner_pid : pid);
    return map;
}

void perf_map_close(struct perf_map *map)
{
    range_table_clear(&map->names);
    free(map);
}

static void add_line(struct perf_map *map, char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16);
    uint64_t size = strtoull(size_text, &name, 16);

    if (size_text == line || name == size_text || *name != ' ' || start + size <= start)
        return;
    name += strspn(name, " ");
    name[strcspn(name, "\r")] = '\0';

    struct range range = {.start = start, .end = start + size, .rank = map->names.ranges.count};
    if (*name)
        range_table_add_named(&map->names, range, name);
}

/* A last line without its newline is still being written, and is left for the next time. */
static void read_lines(struct perf_map *map, int fd)
{
    char block[MAX_LINE];
    ssize_t size;

    while (map->offset < MAX_FILE_BYTES &&
           (size = pread(fd, block, sizeof block, map->offset)) > 0) {
        char *line = block;

        for (char *end; (end = memchr(line, '\n', block + size - line)); line = end + 1) {
            *end = '\0';
            if (!map->is_in_long_line)
                add_line(map, line);
            map->is_in_long_line = false;
        }
        if (line == block && size < MAX_LINE)
            return;
        map->is_in_long_line = line == block;
        map->offset += line == block ? size : line - block;
    }
}

void perf_map_refresh(struct perf_map *map)
{
    AUTO_CLOSE int fd = root_open_file(map->root_fd, map->path, O_NOFOLLOW);
    struct stat status;

    /* Anyone can write in /tmp, and another user's file says nothing about this process. */
    if (fd < 0 || fstat(fd, &status) || (status.st_uid != map->owner && status.st_uid != 0))
        return;
    if (status.st_ino != map->inode || status.st_size < map->offset) {
        range_table_clear(&map->names);
        map->inode = status.st_ino;
        map->offset = 0;
        map->is_in_long_line = false;
    }
    read_lines(map, fd);
}

const char *perf_map_find(struct perf_map *map, uint64_t address)
{
    return range_table_find_name(&map->names, address);
}
