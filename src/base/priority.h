/*
 * The highest priority that is not real-time, for attaching and measuring. Beside hundreds of
 * runnable threads, a fair share of the CPUs would stretch the verifier's work to many seconds.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Gives this thread nice -20, unless that is forbidden or the user has chosen its priority. Threads
 * and processes that it starts do not inherit that. Pass the result to priority_restore. */
bool priority_raise(void);
void priority_restore(bool was_raised);

/* The same for another thread, unless that is 0. Threads that share the loading are raised only
 * once they are waited for, so that we take just one CPU from a busy target. */
void priority_raise_thread(pthread_t thread);
