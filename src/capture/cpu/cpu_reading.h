/* CPU counters as of one moment: read back to back, and again if a tick or a preemption came
 * between. */
#pragma once

#include "capture/cpu/cpu_hooks.h"
#include "model/cpu_audit.h"

struct process_reading {
    int64_t at_ns, stat_ns, exact_ns;
};

/* `dir` is /proc/PID, and `event` the thread's task-clock, or negative if it has none. */
struct cpu_thread cpu_reading_of_thread(const struct cpu_hooks *hooks, uint32_t slot, int dir,
                                        int event);
struct process_reading cpu_reading_of_process(pid_t pid, int dir);
