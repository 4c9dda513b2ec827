/* Letting a process go on that BPF has stopped until its code is probed. See bpf/holds.h. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `holds` is the map's descriptor. */
bool holds_is_held(int holds, pid_t pid);
void holds_resume(int holds, pid_t pid);
void holds_resume_all(int holds);

/*
 * Forks a process that resumes whatever we hold for too long, and all that is held when we die.
 * Returns its id, or -1 with errno set.
 */
pid_t holds_start_watchdog(int holds);
void holds_end_watchdog(pid_t watchdog);
