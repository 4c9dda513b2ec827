/* The kernel's counters of one process's CPU time, and the parts of their difference. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

/* Not -1, because a part can be negative. */
#define CPU_UNKNOWN INT64_MIN

#define CPU_FIELDS(X)                    \
    X(TASK_CLOCK, "task_clock_ns")       \
    X(ON_CPU, "on_cpu_ns")               \
    X(SCHEDSTAT, "schedstat_ns")         \
    X(PROC_STAT, "proc_stat_ns")         \
    X(TEARDOWN, "teardown_ns")           \
    X(WAKEUP, "wakeup_ns")               \
    X(STEAL, "steal_ns")                 \
    X(IRQ_EXCLUDED, "irq_excluded_ns")   \
    X(TICK_LAG, "tick_lag_ns")           \
    X(TICK_ROUNDING, "tick_rounding_ns") \
    X(UNEXPLAINED, "unexplained_ns")     \
    X(HARDIRQ, "hardirq_ns")             \
    X(SOFTIRQ, "softirq_ns")             \
    X(EXITED, "exited_ns")               \
    X(BEGAN, "began_ns")                 \
    X(SWITCHES, "context_switches")      \
    X(PARKS, "parks")

#define X(id, name) CPU_##id,
enum cpu_field {
    CPU_FIELDS(X) CPU_FIELD_COUNT
};
#undef X

struct cpu_figures {
    int64_t of[CPU_FIELD_COUNT];
};

struct cpu_thread {
    pid_t tid;
    char name[16];
    bool began, exited;
    bool is_task_clock_estimated;
    struct cpu_figures figures;
};

struct cpu_audit {
    pid_t pid;
    char command[16];
    int64_t duration_ns;
    struct cpu_figures totals;
    VEC(struct cpu_thread) threads;
    size_t thread_count, began_count, exited_count; /* also of those that have no row */
    uint64_t lost_events;
    int perf_errno; /* why a task-clock could not be opened, or 0 */
};

int64_t cpu_difference(int64_t after, int64_t before);

/* +1 or -1 for a part that leads from task-clock to /proc; 0 for any other field. */
int cpu_part_sign(enum cpu_field field);

/* Sets what the known parts leave unexplained. */
void cpu_reconcile(struct cpu_figures *figures);

/* Counts a thread in the totals and, unless very many have exited before it, gives it a row.
 * Task-clock, /proc and its rounding are not summed: the process has its own readings of those. */
void cpu_audit_add(struct cpu_audit *audit, struct cpu_thread thread);

/* Reconciles the totals, and keeps the `top` busiest threads in order; 0 keeps all. */
void cpu_audit_finish(struct cpu_audit *audit, size_t top);
