/* Threads that should answer within moments. */
#pragma once

#include <pthread.h>

/* Gives this thread the highest priority that is not real-time, if that is allowed. */
void prompt_become(void);

/* Starts a thread that takes no signals. Returns an errno. */
int prompt_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
