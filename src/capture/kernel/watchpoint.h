/* A hardware watchpoint: a debug register that traps when one thread writes to one word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* It starts out off, and runs `program` at each hit unless that is -1. A `tid` of 0 is our own
 * thread. Returns the descriptor that holds it, or a negative errno. */
int watchpoint_open(pid_t tid, uint64_t address, int program);

void watchpoint_switch(int watchpoint, bool on);

/* -1 if that cannot be read. */
int64_t watchpoint_hits(int watchpoint);

/* Puts the errno of a watchpoint_open in words, and returns -1. */
int watchpoint_fail(int code, struct error *error);
