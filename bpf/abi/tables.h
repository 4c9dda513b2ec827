/* The arrays of records that BPF fills and user space maps, and the pools of their free indices. */
#pragma once

#include <linux/types.h>

/* Record 0 of each table is never used, so an index of 0 means none. */
#define TARGETS_MAX 128
#define WORKERS_MAX 4096
#define GROUPS_MAX 4096
#define ROWS_MAX 24576
#define HISTOGRAMS_MAX 1024

/* BPF that many processes share has this many times the workers and histograms. */
#define SHARED_SCALE 4

/* Thread groups are first filtered by the low bits of their id, which needs no helper call. */
#define PROCESS_FILTER_SIZE 4096

/* The CPUs that a set can name, as in cpu_set_t. Any beyond them are always sampled. */
#define CPUS_MAX 1024

#define DOORBELL_BYTES 4096

/* The free indices of a table. BPF takes them at `head`; user space puts them back at `tail`. */
#define POOL_SIZE 32768
struct pool {
    __u32 head, tail;
    __u32 held[TARGETS_MAX]; /* by each target, roughly */
    __u16 indices[POOL_SIZE];
};

enum table_id {
    TABLE_WORKERS,
    TABLE_GROUPS,
    TABLE_ROWS,
    TABLE_HISTOGRAMS,
    TABLES,
};

/* A pooled record starts with its target, which is written last. TARGET_DISCARDED marks a record
 * that lost a race and only waits to be put back. */
#define TARGET_DISCARDED 0xffffffffU
