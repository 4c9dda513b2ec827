/* A running process, seen from outside: its files and its memory. Nothing here changes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "target/proc/modules.h"

struct process {
    pid_t pid;
    int pidfd; /* readable once the process has ended */
    /* /proc/PID/mem. Unlike a thread's id, it outlives that thread and never names a stranger. */
    int memory;
    char command[64];
    struct modules modules;
};

/* Opens the process and its modules, in whatever namespaces it lives. */
struct process *process_open(pid_t pid, struct error *error);
void process_close(struct process *process);

/* Appends the modules loaded since the last scan, and returns how many. */
size_t process_scan_modules(struct process *process);

/* The newest module with any loaded segment at `address`, or NULL. */
const struct module *process_module_at(const struct process *process, uint64_t address);

/* The program itself, or NULL. */
const struct module *process_executable(const struct process *process);

bool process_has_ended(const struct process *process);

/* Has an exec or an exit taken away the memory that was last scanned? */
bool process_has_execed(const struct process *process);

/* Whether the process has ended, or all its threads are exiting. */
bool process_is_exiting(const struct process *process);

/* Whether the main thread has exited and others live on. The kernel filters uprobes by that
 * thread's mm, so it then accepts new probes but places none. */
bool process_has_lost_main_thread(const struct process *process);

/* False unless all `size` bytes were read. */
bool process_read(const struct process *process, uint64_t address, void *out, size_t size);

/* The word at `address`; 0 if it cannot be read. */
uint64_t process_read_word(const struct process *process, uint64_t address);

/* Reads a C string, cut to fit. Once the process has ended, constants still come from its files. */
bool process_read_string(const struct process *process, uint64_t address, char *out, size_t size);

/* CPU time used by all its threads so far, or -1 once that is gone. */
int64_t process_cpu_ns(const struct process *process);
