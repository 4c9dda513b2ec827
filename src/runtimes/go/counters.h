/* Slices and waits from sched.timeToRun (/sched/latencies), where Go records every eighth time
 * that a goroutine goes back to running. */
#pragma once

#include "runtimes/go/sched.h"
#include "runtimes/scheduler_counters.h"
#include "target/proc/process.h"

struct go_counters {
    struct go_sched sched;
    bool misses_slices;
    /* As of the last read. */
    bool has_baseline;
    uint64_t buckets[GO_HISTOGRAM_BUCKETS_MAX];
    uint64_t reuses; /* of a g by a new goroutine */
    uint32_t syscall_ticks, syscalls_without_p, steady_reads;
    int64_t excess; /* of the slices reported so far, as Ps take ids in batches */
};

/* Call it for the runtime's file and each plugin's. */
void go_counters_add_file(struct go_counters *own, const struct go_file *file);

void go_counters_read(struct go_counters *own, const struct process *process,
                      const struct go_config *config, struct scheduler_counters *counters);
