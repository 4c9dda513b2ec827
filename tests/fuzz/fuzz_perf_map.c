/* The input is a perf map, which is read half written and then whole. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "fuzzer.h"
#include "target/symbols/perf_map.h"

static int root_fd, map_fd;

/* The working directory stands for the target's root. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    char *path = xasprintf("tmp/perf-%d.map", getpid());

    (void)argc, (void)argv;
    mkdir("tmp", 0700);
    root_fd = open(".", O_PATH | O_CLOEXEC);
    map_fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    require(root_fd >= 0 && map_fd >= 0);
    free(path);

    struct perf_map *map = perf_map_open(getpid(), root_fd);
    replace_contents(map_fd, (const uint8_t *)"1 1 a\n", 6);
    perf_map_refresh(map);
    require(perf_map_find(map, 1));
    perf_map_close(map);
    return 0;
}

static void look_up(struct perf_map *map, uint64_t address)
{
    const char *name = perf_map_find(map, address);

    require(!name || (*name && !strpbrk(name, "\r\n")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct perf_map *map = perf_map_open(getpid(), root_fd);
    char *text = memcpy(xcalloc(size + 1, 1), data, size);

    for (size_t parts = 2; parts; parts--) {
        replace_contents(map_fd, data, size / parts);
        perf_map_refresh(map);
        for (const char *line = text; line; line = strchr(line + 1, '\n')) {
            uint64_t start = strtoull(line, NULL, 16);

            look_up(map, start);
            look_up(map, start - 1);
            if (!*line)
                break;
        }
    }
    free(text);
    perf_map_close(map);
    return 0;
}
