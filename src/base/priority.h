/*
 * Attaching takes a third of a second of CPU time, mostly in the kernel's verifier. Beside hundreds
 * of runnable threads, a fair share of the CPUs would stretch that to many seconds.
 */
#pragma once

#include <stdbool.h>

/* Gives this thread nice -20, unless that is forbidden or the user has chosen its priority. Threads
 * and processes that it starts do not inherit that. Pass the result to priority_restore. */
bool priority_raise(void);
void priority_restore(bool was_raised);
