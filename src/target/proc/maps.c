#include "target/proc/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "target/proc/procfs.h"

/* A process that keeps mapping memory could keep the list going. */
#define LINES_MAX (1 << 22)

/* Reads a number and steps over the separator after it. */
static uint64_t take_number(char **cursor, int base)
{
    uint64_t number = strtoull(*cursor, cursor, base);

    if (**cursor)
        ++*cursor;
    return number;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static bool parse_line(char *line, char permission, struct code_mapping *mapping)
{
    static const char deleted[] = " (deleted)";

    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    if (strnlen(line, 5) < 5 || !memchr(line, permission, 4))
        return false;
    line += 5;
    mapping->offset = take_number(&line, 16);
    uint64_t major = take_number(&line, 16);
    uint64_t minor = take_number(&line, 16);
    mapping->file.device = makedev(major, minor);
    mapping->file.inode = take_number(&line, 10);

    line += strspn(line, " ");
    line[strcspn(line, "\n")] = '\0';
    if (text_ends_with(line, deleted))
        line[strlen(line) - strlen(deleted)] = '\0';
    mapping->path = line;
    return line[0] == '/';
}

void maps_each(int dir, char permission, maps_visit *visit, void *context)
{
    FILE *maps = procfs_fopen(dir, "maps");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    if (!maps)
        return;
    for (int i = 0; i < LINES_MAX && getline(&line, &capacity, maps) > 0; i++) {
        struct code_mapping mapping;

        if (parse_line(line, permission, &mapping))
            visit(&mapping, context);
    }
    fclose(maps);
}

/* Merely opening a device or a FIFO can block or act, so look first, through O_PATH. */
static int open_regular(int dir, const char *path, const struct file_identity *expected)
{
    AUTO_CLOSE int handle = openat(dir, path, O_PATH | O_CLOEXEC);
    struct stat status;

    /* Only the inode is compared: on overlayfs and btrfs, stat and maps give different devices. */
    if (handle < 0 || fstat(handle, &status) || !S_ISREG(status.st_mode) ||
        (expected && status.st_ino != expected->inode))
        return -1;
    return procfs_reopen(handle);
}

int maps_open_shared(int dir, const struct code_mapping *mapping)
{
    char link[64];

    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    return open_regular(dir, link, NULL);
}

int maps_open_file(int dir, const struct code_mapping *mapping)
{
    AUTO_FREE char *in_its_root = xasprintf("root%s", mapping->path);
    int fd = maps_open_shared(dir, mapping);

    /* map_files takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE; these ways take neither. */
    if (fd < 0)
        fd = open_regular(dir, "exe", &mapping->file);
    return fd < 0 ? open_regular(dir, in_its_root, &mapping->file) : fd;
}
