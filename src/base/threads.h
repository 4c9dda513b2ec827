#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals. Returns an errno; `*thread` is then 0. */
int threads_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Does nothing if `*thread` is 0, as it is afterwards. */
void threads_join(pthread_t *thread);

/* Holds the mutex to the end of the block. */
#define SCOPED_LOCK(mutex)                                                         \
    __attribute__((cleanup(threads_unlock_at), unused)) pthread_mutex_t *locked_ = \
        (pthread_mutex_lock(mutex), mutex)

static inline void threads_unlock_at(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}
