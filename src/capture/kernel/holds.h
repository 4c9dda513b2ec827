/* Letting a process go on that BPF has stopped until its code is probed. See bpf/progs/holds.h. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"

/* After this, the guard resumes a held process. */
#define HOLD_MAX_NS (10 * NS_PER_S)

/* `holds` is the map's descriptor. */
bool holds_is_held(int holds, pid_t pid);
void holds_resume(int holds, pid_t pid); /* if it is held */
void holds_resume_older(int holds, int64_t age_ns);
