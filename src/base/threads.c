#include "base/threads.h"

#include <signal.h>

int threads_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        *thread = 0;
    return code;
}

void threads_join(pthread_t *thread)
{
    if (*thread)
        pthread_join(*thread, NULL);
    *thread = 0;
}
