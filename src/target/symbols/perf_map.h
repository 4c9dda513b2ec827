/* /tmp/perf-PID.map, in which a JIT compiler names its code: "START SIZE name" on each line. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct perf_map;

/* The file need not exist yet. `root_fd` must outlive the map. */
struct perf_map *perf_map_open(pid_t pid, int root_fd);
void perf_map_close(struct perf_map *map);

/* Reads the lines that were added since the last time. */
void perf_map_refresh(struct perf_map *map);

/* The newest name for the address, or NULL. It lasts until the next refresh. */
const char *perf_map_find(struct perf_map *map, uint64_t address);
