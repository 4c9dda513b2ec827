/* Runs a fiber in short slices on a second thread. The main thread exits at a line of input. */
#include <pthread.h>
#include <stdio.h>

#include <fiberprof/probes.h>

static void *work(void *unused)
{
    for (;;) {
        FIBERPROF_RUN(1, "survivor");
        for (volatile int i = 0; i < 10000; i++)
            continue;
        FIBERPROF_STOP(1, 0);
    }
    return unused;
}

int main(void)
{
    pthread_t worker;

    if (pthread_create(&worker, NULL, work, NULL) != 0)
        return 1;
    puts("running");
    fflush(stdout);
    getchar();
    pthread_exit(NULL);
}
