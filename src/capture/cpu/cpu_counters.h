/* The kernel's own counters of CPU time. A reading that fails is CPU_UNKNOWN. */
#pragma once

#include "model/cpu_audit.h"

struct cpu_stat {
    int64_t cpu_ns; /* utime + stime */
    size_t thread_count;
    char name[16];
};

/* Opens perf's task-clock of a thread and, if asked, of all threads that descend from it. Fails
 * with a negative errno, and leaves some descriptors for other uses. */
int cpu_counters_open_task_clock(pid_t tid, bool with_descendants);
int64_t cpu_counters_task_clock_ns(int event);

/* `dir` is /proc/PID. A `tid` of 0 means the whole process, its exited threads included. */
struct cpu_stat cpu_counters_stat(int dir, pid_t tid);
int64_t cpu_counters_schedstat_ns(int dir, pid_t tid);

/* Parses the text of a stat file. */
struct cpu_stat cpu_counters_parse_stat(const char *text, long ticks_per_s);
