#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals. Returns an errno. */
int threads_start(pthread_t *thread, void *(*run)(void *), void *argument);
