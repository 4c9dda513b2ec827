/* Reading all of a process's CPU counters at the two ends of one window. */
#pragma once

#include "base/error.h"
#include "model/cpu_audit.h"

#define CPU_WINDOW_UPDATE_MS 50

/* Opens the window. `audit` starts zeroed, and is complete after cpu_window_close(). */
struct cpu_window *cpu_window_open(pid_t pid, struct cpu_audit *audit, struct error *error);

/* Readable once the process has ended. */
int cpu_window_end_fd(const struct cpu_window *window);

/* Notes threads that began or exited, and counts the living. Call it every CPU_WINDOW_UPDATE_MS. */
size_t cpu_window_update(struct cpu_window *window);

/* Takes the last readings, and frees the window. */
void cpu_window_close(struct cpu_window *window);
