/* For the puppet to call: starts that many threads, which sleep. Returns how many it could. */
#include <pthread.h>
#include <unistd.h>

static void *rest(void *unused)
{
    pause();
    return unused;
}

long start_threads(long count)
{
    pthread_attr_t small;
    pthread_t thread;
    long started = 0;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    while (started < count && pthread_create(&thread, &small, rest, NULL) == 0)
        started++;
    return started;
}
